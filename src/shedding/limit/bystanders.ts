// A busy route that is on time can hold most of a bottleneck's slots. In any total, it would hide the queue of the rest.
import { sum } from '../average.ts'
import { isOnTime } from '../measure/reading.ts'
import { byPath, type RouteStats } from '../measure/route-stats.ts'
import { PACING } from '../tuning.ts'

/** Call it at each tick. While the bottleneck is on time, there are none. */
export function markBystanders(routes: ReadonlySet<RouteStats>): void {
  for (const route of routes) route.bystander = false
  const timed = [...routes].filter(({ baseline, inFlight }): boolean => baseline.known && inFlight > 0)
  if (isOnTime(timed)) return
  const paths = byPath(timed).filter(
    (path): boolean => isOnTime(path) && !path.some(({ evidence }): boolean => evidence.isBehind),
  )
  // One late call is always allowed, so paths with few calls count only together.
  for (const some of [paths.flat(), ...paths]) {
    const busy = sum(some, ({ inFlight }): number => inFlight) > PACING.spareSlots
    if (busy && isOnTime(some)) for (const route of some) route.bystander = true
  }
}

export function bystandersInFlight(routes: Iterable<RouteStats>): number {
  return sum(routes, ({ bystander, inFlight }): number => (bystander ? inFlight : 0))
}
