import { sum } from '../average.ts'
import type { RouteStats } from '../measure/route-stats.ts'
import { Sample, spreadOf } from '../measure/sample.ts'
import { BASELINE, LIMIT } from '../tuning.ts'
import type { DelayBefore } from './probe.ts'

/**
 * The calls that are in flight when a probe begins. They show the latency before the cut better than the answers so
 * far, which lag behind a growing queue and are few just after a slowdown.
 */
export class Drain {
  readonly #calls = new Map<RouteStats, Sample>()
  readonly #share: number

  /** Only `share` of their latency counts. */
  constructor(routes: Iterable<RouteStats>, share: number, nowMs: number) {
    this.#share = share
    for (const route of routes) {
      route.drained = Object.assign(new Sample(0), { untilMs: nowMs })
      this.#calls.set(route, route.drained)
    }
  }

  /** Whether their clients give up. The service then still holds their work, and their latency is not known. */
  get losing(): boolean {
    const total = (count: 'dropped' | 'ended'): number => sum(this.#calls.values(), (calls): number => calls[count])
    return total('dropped') > Math.max(LIMIT.failures / 2, (1 - BASELINE.endedShare) * total('ended'))
  }

  readonly delayMs: DelayBefore = (sampled): number => {
    const timed = sampled.filter((route): boolean => this.#latencyMsOf(route) >= 0)
    if (this.losing || timed.length === 0) return Infinity
    const delayOf = (route: RouteStats): number => this.#share * this.#latencyMsOf(route) - route.baseline.meanMs
    const totalMs = sum(timed, (route): number => route.probed.answered * delayOf(route))
    return totalMs / sum(timed, ({ probed }): number => probed.answered)
  }

  /** A slow call is more likely than a quick one to be in flight at any moment, which raises their mean by the spread. */
  #latencyMsOf(route: RouteStats): number {
    const calls = this.#calls.get(route) ?? new Sample(0)
    const usual = route.baseline.spread
    // Behind a cache they are nearly all misses, so their own spread is no guide.
    const spread = calls.answered >= BASELINE.batchCalls / 2 && usual < 1 ? spreadOf(calls) : usual
    return (calls.answeredMs + calls.droppedMs) / (calls.answered + calls.dropped) / (1 + spread)
  }
}
