// Finds the routes that are so much slower than the rest that a queue's delay would not show in them.
import { byPath, type RouteStats } from '../measure/route-stats.ts'
import { GROUPING } from '../tuning.ts'

/** Call it at each tick, with every route of the upstream. `delayMsOf` gives the delay at a route's bottleneck. */
export function markLong(routes: readonly RouteStats[], delayMsOf: (route: RouteStats) => number, nowMs: number): void {
  const longMs = longAbove(routes)
  for (const path of byPath(routes)) {
    const pathMs = Math.min(...path.map(({ baseline }): number => baseline.meanMs || Infinity))
    const pathWasLong = path.some(({ baseline, isLong }): boolean => isLong && baseline.meanMs === pathMs)
    for (const route of path) {
      const ownMs = route.leastMs(nowMs) - (route.baseline.known ? 0 : delayMsOf(route))
      // Classes that differ by chance, or by the queue that their baselines hold, must not be limited apart.
      const leastMs = ownMs < GROUPING.longFactor * pathMs ? Math.min(ownMs, pathMs) : ownMs
      const wasLong = leastMs === pathMs ? pathWasLong : route.isLong
      route.isLong = leastMs > longMs / (wasLong ? 2 : 1)
    }
  }
}

/** Many times the latency of the typical call that is not long itself. Polls can be most of a service's calls. */
function longAbove(routes: readonly RouteStats[]): number {
  const baselines = routes.map(({ baseline }): RouteStats['baseline'] => baseline).filter(({ known }): boolean => known)
  let [calls, logMs, longMs] = [0, 0, Infinity]
  for (const { meanMs, weight } of baselines.sort((a, b): number => a.meanMs - b.meanMs)) {
    if (meanMs > longMs) break
    calls += 1 + weight
    logMs += (1 + weight) * Math.log(meanMs)
    longMs = Math.max(GROUPING.minLongMs, GROUPING.longFactor * Math.exp(logMs / calls))
  }
  return longMs
}
