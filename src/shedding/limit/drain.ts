import { mayBeCached } from '../measure/baseline.ts'
import type { RouteStats } from '../measure/route-stats.ts'
import { hasCollapsed, Sample, spreadOf } from '../measure/sample.ts'
import { BASELINE } from '../tuning.ts'

/**
 * The calls that are in flight when a probe begins. They show the latency before the cut better than the answers so
 * far, which lag behind a growing queue and are few just after a slowdown.
 */
export class Drain {
  readonly #calls = new Map<RouteStats, Sample>()
  readonly #share: number

  /** A `share` under 1 discounts their latency, so that the probe's must fall further to count. */
  constructor(routes: Iterable<RouteStats>, share: number, nowMs: number) {
    this.#share = share
    for (const route of routes) {
      route.drained = Object.assign(new Sample(0), { untilMs: nowMs })
      this.#calls.set(route, route.drained)
    }
  }

  /** The service then still holds the work of the lost calls, and their latency is not known. */
  get collapsed(): boolean {
    return hasCollapsed([...this.#calls.values()])
  }

  /** The mean latency of each route's calls before the cut, where it is known. Lost calls would have taken longer still. */
  get latenciesMs(): Map<RouteStats, number> {
    const latenciesMs = new Map<RouteStats, number>()
    for (const [route, calls] of this.collapsed ? [] : this.#calls)
      if (calls.answered > 0 && !hasCollapsed([calls])) latenciesMs.set(route, this.#latencyMsOf(route, calls))
    return latenciesMs
  }

  #latencyMsOf({ baseline }: RouteStats, calls: Sample): number {
    // Behind a cache they are nearly all misses, so their own spread is no guide.
    const spread =
      calls.answered >= BASELINE.batchCalls / 2 && !mayBeCached(baseline) ? spreadOf(calls) : baseline.spread
    const meanMs = (calls.answeredMs + calls.droppedMs) / (calls.answered + calls.dropped)
    // A slow call is more likely than a quick one to be in flight at any moment, which raises their mean by the spread.
    return (this.#share * meanMs) / (1 + spread)
  }
}
