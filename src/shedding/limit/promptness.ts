import { sum } from '../average.ts'
import { RARE, type RouteStats } from '../measure/route-stats.ts'
import type { Answers } from '../measure/sample.ts'
import type { ThroughputWindow } from '../measure/throughput-window.ts'
import { BASELINE, GROUPING, PACING, STANDARD_ERRORS } from '../tuning.ts'

/** Calls, the sum of their delays, and the variance that their own work adds to that sum. */
interface Delays {
  readonly calls: number
  readonly sumMs: number
  readonly variance: number
}

function delaysOf({ baseline }: RouteStats, { answered: calls, answeredMs: sumMs, squaredMs }: Answers): Delays {
  const { meanMs, spread, weight } = baseline
  const observed = calls < 2 ? 0 : (squaredMs - sumMs ** 2 / calls) / (calls - 1)
  const usual = spread * meanMs ** 2
  return {
    calls,
    sumMs: sumMs - calls * meanMs,
    variance: calls * (Math.max(usual, observed) + (usual * calls) / Math.max(1, weight)),
  }
}

/** The least that the calls have been delayed on average, or 0 if that may be chance. */
function leastDelayMs(each: readonly Delays[]): number {
  const totalMs = sum(each, ({ sumMs }): number => sumMs)
  const errorMs = Math.sqrt(sum(each, ({ variance }): number => variance))
  return totalMs > STANDARD_ERRORS * errorMs ? (totalMs - errorMs / 2) / sum(each, ({ calls }): number => calls) : 0
}

/** What the queue added to each call of the window, as far as the routes with a trusted baseline show it. */
export function queueDelayMs(routes: Iterable<RouteStats>, window: ThroughputWindow): number {
  const delays = [...routes]
    .filter(({ baseline }): boolean => baseline.trusted)
    .map((route): Delays => delaysOf(route, window.countsOf(route) ?? { answered: 0, answeredMs: 0, squaredMs: 0 }))
  const delayed = delays.filter((each): boolean => each.calls > 1 && leastDelayMs([each]) > 0)
  // A few calls can be unlucky, above all where the newest is served first.
  const shown = sum(delayed, ({ calls }): number => calls) >= BASELINE.batchCalls
  return Math.max(shown ? leastDelayMs(delayed) : 0, leastDelayMs(delays))
}

/**
 * Routes behind one queue are delayed by the same number of milliseconds, and others not at all. This runs a sequential
 * test between the two for each route, on calls of one span.
 */
export function weighPromptness(routes: Iterable<RouteStats>, window: ThroughputWindow): void {
  const known = [...routes].filter(({ baseline }): boolean => baseline.known)
  const delayMs = queueDelayMs(known, window)
  // The rare routes are other ones from moment to moment, so their latency can change with no queue.
  for (const route of known.filter(({ key }): boolean => key !== RARE)) {
    const { answered = 0, answeredMs = 0 } = window.countsOf(route) ?? {}
    if (route.late > 1 + PACING.lateShare * route.inFlight) route.promptness = 0
    else if (answered > 0 && delayMs >= GROUPING.minDelayMs) {
      const { meanMs, spread, trusted, weight } = route.baseline
      // More calls do not make up for an error in the baseline, so a promising route must not go on sending them.
      const errorMs = meanMs * Math.sqrt(spread / weight)
      if (trusted && delayMs < Math.max(meanMs / 4, 3 * errorMs)) {
        route.promptness /= 2
        continue
      }
      const ownMs = Math.max(0, answeredMs / answered - (trusted ? meanMs - errorMs : 0))
      // The queue's own length varies, and calls of one span see much the same.
      const variance = (spread * meanMs ** 2) / answered + (delayMs / 2.5) ** 2 / Math.min(4, answered)
      // One span may be a fluke, however clear it looks.
      const evidence = Math.min(GROUPING.releaseEvidence / 2, (delayMs * (0.45 * delayMs - ownMs)) / variance)
      route.promptness = Math.max(0, route.promptness + evidence)
    }
  }
}
