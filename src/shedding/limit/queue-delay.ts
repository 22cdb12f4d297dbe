import { sum } from '../average.ts'
import { byPath, type RouteStats } from '../measure/route-stats.ts'
import { type Answers, NO_ANSWERS } from '../measure/sample.ts'
import type { Counts, ThroughputWindow } from '../measure/throughput-window.ts'
import { BASELINE, LIMIT, STANDARD_ERRORS } from '../tuning.ts'

/** Calls, the sum of their delays, and the variance that their own work adds to that sum. */
interface Delays {
  readonly calls: number
  readonly sumMs: number
  readonly variance: number
}

function delaysOf({ baseline }: RouteStats, { answered: calls, answeredMs: sumMs, squaredMs }: Answers): Delays {
  const { meanMs, variance, errorMs } = baseline
  const observed = calls < 2 ? 0 : (squaredMs - sumMs ** 2 / calls) / (calls - 1)
  return {
    calls,
    sumMs: sumMs - calls * meanMs,
    variance: calls * Math.max(variance, observed) + (calls * errorMs) ** 2,
  }
}

/** The least that the calls have been delayed on average, or 0 if that may be chance. */
function leastDelayMs(each: readonly Delays[]): number {
  const totalMs = sum(each, ({ sumMs }): number => sumMs)
  const errorMs = Math.sqrt(sum(each, ({ variance }): number => variance))
  return totalMs > STANDARD_ERRORS * errorMs ? (totalMs - errorMs / 2) / sum(each, ({ calls }): number => calls) : 0
}

/**
 * A queue that outlasts its clients leaves a path no answers, and its delay is then at least their wait. Beside answers,
 * lost calls say nothing of the delay: where the newest is served first, the rest are prompt.
 */
function delaysOnPath(path: readonly RouteStats[], window: ThroughputWindow): Delays[] {
  const count = (what: keyof Counts): number => sum(path, (route): number => window.countsOf(route)?.[what] ?? 0)
  const lost = count('answered') === 0 && count('dropped') >= LIMIT.failures / 2
  return path
    .filter(({ baseline }): boolean => baseline.known)
    .map((route): Delays => {
      const counts = window.countsOf(route)
      if (!lost || !counts) return delaysOf(route, counts ?? NO_ANSWERS)
      return delaysOf(route, { answered: counts.dropped, answeredMs: counts.droppedMs, squaredMs: 0 })
    })
}

/** What the queue added to each call of the window, as far as the baselines show it. */
export function queueDelayMs(routes: Iterable<RouteStats>, window: ThroughputWindow): number {
  const delays = byPath(routes).flatMap((path): Delays[] => delaysOnPath(path, window))
  const delayed = delays.filter((each): boolean => each.calls > 1 && leastDelayMs([each]) > 0)
  // A few calls can be unlucky, above all where the newest is served first.
  const shown = sum(delayed, ({ calls }): number => calls) >= BASELINE.batchCalls
  return Math.max(shown ? leastDelayMs(delayed) : 0, leastDelayMs(delays))
}
