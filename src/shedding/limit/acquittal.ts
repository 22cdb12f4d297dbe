import { mayBeCached } from '../measure/baseline.ts'
import { isPrompt, type Reading } from '../measure/reading.ts'
import type { RouteStats } from '../measure/route-stats.ts'

/**
 * New polls that arrive just before a pause look like slow calls that have taken every worker. But when the pause ends,
 * the quick routes are prompt although the polls are all still there. Returns those polls.
 */
export function wronglyBlamed(routes: readonly RouteStats[], reading: Reading): RouteStats[] {
  // Cache hits are prompt in any queue.
  if (!isPrompt(reading) || routes.some(({ baseline }): boolean => mayBeCached(baseline))) return []
  return routes.filter(({ isLong, baseline, blame }): boolean => isLong && !baseline.known && !!blame?.undiminished)
}
