// The signs that two bottlenecks are one queue.
import { sum } from '../average.ts'
import { GROUPING, LIMIT } from '../tuning.ts'
import type { Bottleneck } from './bottleneck.ts'

export function delayOf({ reading }: Bottleneck): number {
  return reading.delayMs ?? (reading.inflation - 1) * reading.unloadedMs
}

/** Whether `other` is delayed by about the `delayMs` of `victim` too: by at least half of it, and at most `mostTimes` as much. */
export function mayShareQueue(victim: Bottleneck, delayMs: number, other: Bottleneck, mostTimes: number): boolean {
  const { unloadedMs, inFlight } = other.reading
  if (inFlight === 0 || other.routes.size === 0 || other.state.name === 'stalled') return false
  // Without answers there is no delay to compare.
  if (victim.state.name === 'stalled') return isLongSurge(other)
  // Such a delay is lost in the latency of slow calls, so they are suspects if there are more of them than before.
  // New ones may have no baseline yet. They are more often polls, so only a victim that is left with little blames them.
  const slow = unloadedMs > delayMs || (victim.starvedMs > GROUPING.lastingMs / 2 && isLong(other))
  if (slow && hasGrown(other)) return true
  // A long route's baseline rests on few calls, and its error alone can pass for such a delay.
  if (isLong(other) && other.reading.onTime) return false
  return unloadedMs < 4 * delayMs && delayOf(other) > delayMs / 2 && delayOf(other) < mostTimes * delayMs
}

export function isLong({ routes }: Bottleneck): boolean {
  return routes.size > 0 && [...routes].every((route): boolean => route.isLong)
}

export function isLongSurge(bottleneck: Bottleneck): boolean {
  return isLong(bottleneck) && hasGrown(bottleneck)
}

/** Its routes were silent while others were prompt, which no shared queue explains. */
export function isHung({ routes }: Bottleneck): boolean {
  return routes.size > 0 && [...routes].every(({ hung }): boolean => hung)
}

function hasGrown({ routes, reading }: Bottleneck): boolean {
  const harmless = sum(routes, (route): number => route.harmlessInFlight)
  return reading.inFlight > LIMIT.inflated * harmless + Math.max(2, Math.sqrt(harmless))
}
