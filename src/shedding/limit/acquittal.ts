import { isPrompt } from '../measure/reading.ts'
import type { Bottleneck } from './bottleneck.ts'
import { Pacer } from './pacer.ts'

/**
 * New polls that arrive just before a pause look like slow calls that have taken every worker. But when the pause ends,
 * the quick routes are prompt although the polls are all still there. The search for a limit then ends.
 */
export function acquit(bottleneck: Bottleneck): void {
  const { capacity, reading, routes, limit } = bottleneck
  if (capacity || !isPrompt(reading)) return
  const polls = [...routes].filter(
    ({ isLong, baseline, blame }): boolean => isLong && !baseline.known && blame?.undiminished === true,
  )
  if (polls.length === 0) return
  for (const route of polls) route.blame = undefined
  for (const route of routes) route.leaveProbe()
  bottleneck.enter({ name: 'open', pacer: new Pacer(limit) }, 'queue-cleared')
}
