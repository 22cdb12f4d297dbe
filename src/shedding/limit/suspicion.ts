import { type Reading, readingOf } from '../measure/reading.ts'
import type { RouteStats } from '../measure/route-stats.ts'
import type { ThroughputWindow } from '../measure/throughput-window.ts'
import { BASELINE, GROUPING, LIMIT, PACING } from '../tuning.ts'
import { bystandersInFlight } from './bystanders.ts'
import { outgrowsPause } from './pause.ts'

interface Suspect {
  readonly routes: ReadonlySet<RouteStats>
  readonly limit: number
  readonly reading: Reading
  readonly throughputRatio: number
}

type Finding = 'long-tail' | 'calls-late' | 'calls-refused' | 'queue-cleared'

/** What a second look makes of calls that were late or refused. `paced` says that no search came just before. */
export function secondLook(suspect: Suspect, window: ThroughputWindow, paced = false): Finding | 'undecided' {
  const finding = findingOf(suspect, window, paced)
  if (finding === 'long-tail' || finding === 'calls-refused' || !window.throttled) return finding
  // A probe would cut mostly the bystanders' calls.
  return 2 * bystandersInFlight(suspect.routes) > suspect.reading.inFlight ? 'undecided' : finding
}

function findingOf(
  { routes, limit, reading: { delayMs, inFlight, rising }, throughputRatio }: Suspect,
  window: ThroughputWindow,
  paced: boolean,
): Finding {
  // The last of its long calls can hide the start of a pause from the pacer. After a stall, our own limit keeps answers few.
  const flooded = [...routes].some((route): boolean => outgrowsPause(route, route.pace.lateMs))
  if (paced && throughputRatio < PACING.silentShare && !flooded && !rising && !window.losing) return 'queue-cleared'
  // A queue that serves the newest first delays no answer. Far above the limit, the losses are those of a past stall.
  const losing = window.losing && window.meanInFlight < 2 * limit
  // Only routes with no baseline are being answered, so there is no latency to compare.
  const untimed = window.crowding === Infinity && window.count('answered') > 0
  // A guessed baseline may hold the queue itself, or have missed a long tail.
  if (window.throttled && (window.queueing || losing || untimed || delayMs === undefined)) {
    // Behind a cache, a route's whole first batch can have been hits, so even a trusted baseline may be too low.
    const settled = window.mayBeHits || window.spread > BASELINE.unqueuedSpread ? 'firm' : 'trusted'
    const sure = readingOf([...routes].filter(({ baseline }): boolean => baseline[settled]))
    const guessed = sure.inFlight < inFlight / 2 && (sure.delayMs ?? 0) < GROUPING.minDelayMs
    // A probe has already seen any tail. After a stall or a merge, old calls among the new make latencies differ.
    return paced && guessed && !rising && window.longTailed ? 'long-tail' : 'calls-late'
  }
  // A full service works as hard as ever beside its 503s. One that does not is out, or has just been.
  const out = LIMIT.inflated * throughputRatio < 1 || !window.steady
  return !out && window.excessRejected > 0 ? 'calls-refused' : 'queue-cleared'
}
