import { BOUNDS_MS } from '../latency-histogram.ts'
import type { Tally } from '../tally.ts'

const NAME = 'spillway_request_duration_seconds'
const HELP = "From a request's arrival to the headers of the upstream's answer."

/**
 * In Prometheus's text format. A prom-client histogram takes only single observations, and hashes its labels for each.
 * An upstream's name holds nothing that needs an escape.
 */
export function durationMetric(tally: Tally): string {
  let text = `\n# HELP ${NAME} ${HELP}\n# TYPE ${NAME} histogram\n`
  for (const [upstream, classes] of tally.upstreams) {
    for (const { priority, latency } of classes) {
      const labels = `upstream="${upstream}",priority="${priority}"`
      let total = 0
      for (const [bucket, count] of latency.counts.entries()) {
        const boundMs = BOUNDS_MS[bucket]
        total += count
        if (boundMs === undefined || bucket % 2 === 0)
          text += `${NAME}_bucket{${labels},le="${boundMs === undefined ? '+Inf' : boundMs / 1000}"} ${total}\n`
      }
      text += `${NAME}_sum{${labels}} ${latency.sumMs / 1000}\n${NAME}_count{${labels}} ${total}\n`
    }
  }
  return text
}
