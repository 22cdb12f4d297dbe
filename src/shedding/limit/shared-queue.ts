// The signs that two bottlenecks are one queue.
import { sum } from '../average.ts'
import { LIMIT } from '../tuning.ts'
import type { Bottleneck } from './bottleneck.ts'

export function delayOf({ reading }: Bottleneck): number {
  return reading.delayMs ?? (reading.inflation - 1) * reading.unloadedMs
}

/** Whether `other` is delayed by about `delayMs` too: by at least half of it, and at most `mostTimes` as much. */
export function mayShareQueue(delayMs: number, other: Bottleneck, mostTimes: number): boolean {
  const { unloadedMs, inFlight } = other.reading
  if (inFlight === 0 || other.routes.size === 0 || other.state.name === 'stalled') return false
  // Such a delay is lost in the latency of slow calls, so they are suspects if there are more of them than before.
  if (unloadedMs > delayMs && hasGrown(other)) return true
  return unloadedMs < 4 * delayMs && delayOf(other) > delayMs / 2 && delayOf(other) < mostTimes * delayMs
}

/** Whether a clear delay has gone while only another bottleneck's limit was cut. */
export function fellWithCut(other: Bottleneck, beforeMs: number): boolean {
  const steady = other.state.name === 'open' || other.state.name === 'limited'
  return steady && other.routes.size > 0 && beforeMs > other.reading.unloadedMs / 3 && delayOf(other) < beforeMs / 3
}

export function isLong({ routes }: Bottleneck): boolean {
  const known = [...routes].filter(({ baseline }): boolean => baseline.known)
  return known.length > 0 && known.every((route): boolean => route.isLong)
}

function hasGrown({ routes, reading }: Bottleneck): boolean {
  return reading.inFlight > LIMIT.inflated * sum(routes, (route): number => route.harmlessInFlight) + 2
}
