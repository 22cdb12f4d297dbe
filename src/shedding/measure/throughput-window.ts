import { sum } from '../average.ts'
import { LIMIT } from '../tuning.ts'
import { type Pressure, type Reading, shortestSpanMs } from './reading.ts'
import type { RouteStats } from './route-stats.ts'

const SUMMED = ['ended', 'answered', 'answeredMs', 'squaredMs', 'rejected', 'dropped'] as const

export type Counts = Record<(typeof SUMMED)[number] | 'slotMs', number>

/** What a bottleneck delivered over a span that is long enough to tell. Routes that have left it since do not count. */
export class ThroughputWindow {
  elapsedMs = 0
  /** The highest class that had to wait. */
  waitingRank = Infinity
  readonly #routes: ReadonlySet<RouteStats>
  readonly #counts = new Map<RouteStats, Counts>()
  #throttledMs = 0
  /** Stands in for the baselines that are not known yet. */
  #typicalMs = 0

  constructor(routes: ReadonlySet<RouteStats>) {
    this.#routes = routes
  }

  get meanInFlight(): number {
    return this.count('slotMs') / this.elapsedMs
  }

  /** At today's baselines, so a probe that corrects them corrects this too. */
  get estimatedWorkers(): number {
    return this.#work(1) / this.elapsedMs
  }

  /** Only while demand presses on the limit does throughput show capacity. */
  get throttled(): boolean {
    return this.#throttledMs > 0.7 * this.elapsedMs
  }

  countsOf(route: RouteStats): Counts | undefined {
    return this.#counts.get(route)
  }

  count(what: keyof Counts): number {
    return this.#sum((counts): number => counts[what])
  }

  add(reading: Reading, { throttled, waitingRank }: Pressure, elapsedMs: number): void {
    this.elapsedMs += elapsedMs
    this.waitingRank = Math.min(this.waitingRank, waitingRank)
    this.#typicalMs = reading.unloadedMs
    if (throttled) this.#throttledMs += elapsedMs
    for (const route of this.#routes) {
      const { news, inFlight } = route
      if (news.ended + inFlight === 0) continue
      const counts = this.#counts.get(route) ?? {
        ended: 0,
        answered: 0,
        answeredMs: 0,
        squaredMs: 0,
        rejected: 0,
        dropped: 0,
        slotMs: 0,
      }
      this.#counts.set(route, counts)
      counts.slotMs += inFlight * elapsedMs
      for (const what of SUMMED) counts[what] += news[what]
    }
  }

  /** Slow calls carry most of the work, so it is their number that counts. */
  holds(calls: number, gateways: number): boolean {
    const minMs = Math.max(shortestSpanMs(gateways), this.#typicalMs)
    if (this.elapsedMs < minMs) return false
    return this.#work(1) ** 2 / this.#work(2) >= calls || this.elapsedMs > 30 * minMs
  }

  /** The failures beyond what is usual for these routes, and beyond chance. A route that only fails is broken. */
  excess(failure: 'rejected' | 'dropped'): number {
    const counts = (each: Counts): boolean => each.answered > 0 || failure === 'dropped'
    const failures = this.#sum((each): number => (counts(each) ? each[failure] : 0))
    const usual = this.#sum((each, route): number =>
      counts(each) ? each.ended * (route.usual[failure] + LIMIT.rareFailures) : 0,
    )
    return failures - usual - 3 * Math.sqrt(usual)
  }

  /** Calls whose clients left early count as work too, since most services finish them. */
  #work(power: number): number {
    return this.#sum(({ ended, rejected, dropped }, { baseline }): number => {
      return (ended - rejected - dropped) * (baseline.meanMs || this.#typicalMs) ** power
    })
  }

  #sum(measure: (counts: Counts, route: RouteStats) => number): number {
    return sum(this.#counts, ([route, counts]): number => (this.#routes.has(route) ? measure(counts, route) : 0))
  }
}
