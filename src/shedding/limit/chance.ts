import type { Pressure, Reading } from '../measure/reading.ts'
import type { ThroughputWindow } from '../measure/throughput-window.ts'
import type { Tick } from '../measure/tick.ts'
import { PROBE } from '../tuning.ts'

/**
 * Whether quick calls may only have piled up behind a few slow ones, as they do now and then in a nearly full service.
 * It works that queue off. A probe would leave workers idle, and make a backlog that takes far longer.
 */
export function mayBeChance(
  { reading, pressure }: { readonly reading: Reading; readonly pressure: Pressure },
  window: ThroughputWindow,
  { unloadedMs }: Tick,
): boolean {
  const { delayMs = Infinity, estimatedWorkers, answersPerMs } = reading
  // By this much the typical call in flight outlasts the mean call. It is 0 where all routes are alike.
  const slowerMs = unloadedMs - estimatedWorkers / answersPerMs
  const mostMs = Math.min(PROBE.chanceLatencies * slowerMs, PROBE.maxChanceMs)
  return window.count('dropped') === 0 && delayMs + pressure.backlogMs < mostMs
}
