import { sum } from '../average.ts'
import type { Baseline } from '../measure/baseline.ts'
import { byPath, RARE, type RouteStats } from '../measure/route-stats.ts'
import type { Answers } from '../measure/sample.ts'
import type { ThroughputWindow } from '../measure/throughput-window.ts'
import { BASELINE, GROUPING, PACING, STANDARD_ERRORS } from '../tuning.ts'

/** Calls, the sum of their delays, and the variance that their own work adds to that sum. */
interface Delays {
  readonly calls: number
  readonly sumMs: number
  readonly variance: number
}

interface Timed extends Answers {
  readonly baseline: Baseline
}

const NO_ANSWERS: Answers = { answered: 0, answeredMs: 0, squaredMs: 0 }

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

/** What the queue added to each call of the window, as far as the baselines show it. */
export function queueDelayMs(routes: Iterable<RouteStats>, window: ThroughputWindow): number {
  const delays = [...routes]
    .filter(({ baseline }): boolean => baseline.known)
    .map((route): Delays => delaysOf(route, window.countsOf(route) ?? NO_ANSWERS))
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
  const all = [...routes]
  const delayMs = queueDelayMs(all, window)
  // The rare routes are other ones from moment to moment, so their latency can change with no queue.
  for (const path of byPath(all.filter(({ key }): boolean => key !== RARE))) {
    // A class that is being shed has few calls, so the path's other classes speak for it unless its own are delayed.
    const shared = evidenceOf(path, window, delayMs)
    for (const route of path) {
      const own = evidenceOf([route], window, delayMs)
      const evidence = own < -GROUPING.spanEvidence ? own : Math.max(shared, own / 2)
      route.promptness = Math.max(0, route.promptness + evidence)
    }
  }
}

/** Log odds that these routes of one path were outside a queue of `delayMs`. */
function evidenceOf(routes: readonly RouteStats[], window: ThroughputWindow, delayMs: number): number {
  if (sum(routes, ({ late, inFlight }): number => late - PACING.lateShare * inFlight) > 1) return -Infinity
  const surest = routes
    .map(({ baseline }): Baseline => baseline)
    .reduce((a, b): Baseline => (b.weight > a.weight ? b : a))
  const timed = routes.map(
    (route): Timed => ({
      ...(window.countsOf(route) ?? NO_ANSWERS),
      baseline: route.baseline.trusted ? route.baseline : surest,
    }),
  )
  const calls = sum(timed, ({ answered }): number => answered)
  if (calls === 0 || !surest.known || delayMs < GROUPING.minDelayMs) return 0
  const total = (measure: (baseline: Baseline, answered: number) => number): number =>
    sum(timed, ({ baseline, answered }): number => answered * measure(baseline, answered))
  // A guessed baseline may hold the queue itself, and a trusted one may be too high by chance.
  const errorMs = Math.sqrt(
    total(({ meanMs, spread, weight }, answered): number => (answered * spread * meanMs ** 2) / weight),
  )
  const unloadedMs = surest.trusted ? total(({ meanMs }): number => meanMs) - errorMs : 0
  const ownMs = Math.max(0, sum(timed, ({ answeredMs }): number => answeredMs) - unloadedMs) / calls
  // The queue's own length varies, and calls of one span see much the same.
  const variance =
    total(({ meanMs, spread }): number => spread * meanMs ** 2) / calls ** 2 + (delayMs / 2.5) ** 2 / Math.min(4, calls)
  return Math.min(GROUPING.spanEvidence, (delayMs * (0.45 * delayMs - ownMs)) / variance)
}
