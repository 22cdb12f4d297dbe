// Tells a pause from a queue, by the answers since calls turned late. A great slowdown begins as a pause.
import { sum } from '../average.ts'
import { shortestSpanMs } from '../measure/reading.ts'
import type { RouteStats } from '../measure/route-stats.ts'
import { BASELINE, LIMIT, PACING } from '../tuning.ts'

/** Whether the answers that were due have stayed away. */
export function isSilent(routes: readonly RouteStats[], gateways: number): boolean {
  const due = dueOf(routes, gateways)
  return due >= LIMIT.failures / 2 && sum(routes, ({ pace }): number => pace.answered) < PACING.silentShare * due
}

/** Whether the usual calls are being sent, and their answers are only taking longer. */
export function isPause(routes: readonly RouteStats[], gateways: number): boolean {
  // A surge stops the quick answers too, by taking every worker.
  if (routes.some(({ pace }): boolean => pace.surging)) return false
  if (isSilent(routes.filter(mayBeDelayed), gateways)) return true
  // A poll that has gone quiet is answered more and more often, long before its new latency is known.
  const losing = sum(routes, ({ pace }): number => pace.dropped - (1 - BASELINE.endedShare) * pace.answered) > 0
  return !losing && routes.some(({ pace }): boolean => pace.paused)
}

/** Whether it has far more calls in flight than a pause of `pausedMs` would have left it with. */
export function outgrowsPause({ inFlight, harmlessInFlight, pace }: RouteStats, pausedMs: number): boolean {
  return inFlight > LIMIT.gain * (harmlessInFlight + pace.usualPerMs * pausedMs) + PACING.spareSlots
}

/** A route that has had time to turn late, and has not, says nothing of a pause in the others. */
function mayBeDelayed({ bystander, late, baseline, pace }: RouteStats): boolean {
  return !bystander && (late > 0 || pace.lateMs < baseline.lateMs)
}

/**
 * The answers that would usually have come since calls turned late. Streams do not count, because a full model server
 * can start none for many seconds, and that is no pause.
 */
function dueOf(routes: readonly RouteStats[], gateways: number): number {
  return sum(routes, ({ pace, streams }): number =>
    !streams && pace.lateMs >= shortestSpanMs(gateways) ? pace.usualPerMs * pace.lateMs : 0,
  )
}
