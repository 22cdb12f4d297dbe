import { mayBeCached } from '../measure/baseline.ts'
import { isPrompt } from '../measure/reading.ts'
import type { Bottleneck } from './bottleneck.ts'
import { Pacer } from './pacer.ts'

/**
 * New polls that arrive just before a pause look like slow calls that have taken every worker. But when the pause ends,
 * the quick routes are prompt although the polls are all still there. That ends the first probe.
 */
export function acquit(bottleneck: Bottleneck): void {
  const { state, capacity, reading, routes, limit } = bottleneck
  if (state.name !== 'probing' || capacity || !isPrompt(reading)) return
  // Cache hits are prompt in any queue.
  if ([...routes].some(({ baseline }): boolean => mayBeCached(baseline))) return
  const cleared = [...routes].filter(
    ({ isLong, baseline, blame }): boolean => isLong && !baseline.known && blame?.undiminished === true,
  )
  if (cleared.length === 0) return
  for (const route of cleared) route.blame = undefined
  for (const route of routes) route.leaveProbe()
  bottleneck.enter({ name: 'open', pacer: new Pacer(limit) }, 'queue-cleared')
}
