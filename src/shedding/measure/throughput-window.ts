import { sum } from '../average.ts'
import { BASELINE, CALLS, LIMIT, STANDARD_ERRORS } from '../tuning.ts'
import type { Baseline } from './baseline.ts'
import { usualPerMsOf } from './pace.ts'
import { type Pressure, type Reading, shortestSpanMs } from './reading.ts'
import type { RouteStats } from './route-stats.ts'
import { spreadOf } from './sample.ts'

const SUMMED = ['ended', 'answered', 'answeredMs', 'squaredMs', 'rejected', 'dropped', 'droppedMs'] as const

export type Counts = Record<(typeof SUMMED)[number] | 'slotMs', number>

/** With the baselines: the answers' latency, and the calls in flight. */
interface Comparison {
  readonly inflation: number
  readonly crowding: number
  /** Of either, by chance. */
  readonly variance: number
}

/** What a bottleneck delivered over a span that is long enough to tell. Routes that have left it since do not count. */
export class ThroughputWindow {
  elapsedMs = 0
  /** The highest class that had to wait. */
  waitingRank = Infinity
  readonly #routes: ReadonlySet<RouteStats>
  readonly #counts = new Map<RouteStats, Counts>()
  #throttledMs = 0
  #lastInFlight = 0
  /** Stands in for the baselines that are not known yet. */
  #typicalMs = 0

  constructor(routes: ReadonlySet<RouteStats>) {
    this.#routes = routes
  }

  get meanInFlight(): number {
    return this.count('slotMs') / this.elapsedMs
  }

  /** Whether it ends with about as many calls in flight as it had throughout. The start or end of an outage does not. */
  get steady(): boolean {
    return this.meanInFlight <= 2 * this.#lastInFlight && this.#lastInFlight <= 2 * this.meanInFlight
  }

  /** At today's baselines, so a probe that corrects them corrects this too. */
  get estimatedWorkers(): number {
    return this.workMs() / this.elapsedMs
  }

  /** Its answers as a multiple of what was usual while calls were on time. */
  get throughputRatio(): number {
    return this.count('answered') / this.elapsedMs / usualPerMsOf(this.#routes)
  }

  /** The calls in flight as a multiple of those that the answers explain. */
  get crowding(): number {
    return this.#compare().crowding
  }

  /** Whether some calls take far longer than others and few are lost. In a queue all would wait alike. */
  get longTailed(): boolean {
    const { crowding, inflation } = this.#compare()
    // Its slow calls may all be running still.
    const uneven = this.spread > BASELINE.unqueuedSpread || crowding > 2 * inflation
    return uneven && this.count('answered') >= BASELINE.endedShare * this.count('ended')
  }

  /** Whether its answers are so quick that a cache may have given them all. A queue would have delayed them. */
  get mayBeHits(): boolean {
    const delayed = this.#compare().inflation > LIMIT.slowdown
    return !delayed && this.count('answeredMs') < CALLS.minLateMs * this.count('answered')
  }

  /** Whether clients give up on more of its calls than a long tail explains. */
  get losing(): boolean {
    return this.excessDropped > (1 - BASELINE.endedShare) * this.count('ended')
  }

  /** The share of its calls that were answered 503 beyond the usual. */
  get rejectedShare(): number {
    return this.excessRejected / this.count('ended')
  }

  /** The variance of latency within each route, divided by the squared mean. */
  get spread(): number {
    const timed = (measure: (counts: Counts) => number): number =>
      this.sum((counts): number => (counts.answered > 1 ? measure(counts) : 0))
    const total = timed((counts): number => counts.answered * spreadOf(counts))
    return total / timed(({ answered }): number => answered - 1)
  }

  get queueing(): boolean {
    return showsQueue(this.#compare(), 1, 0)
  }

  /** Whether it shows a queue beside a probe of the same routes. Errors in their baselines then cancel out. */
  queuedBeside(probed: ReadonlySet<RouteStats>, inflation: number, variance: number): boolean {
    const comparison = this.#compare(probed)
    return Number.isNaN(comparison.inflation) ? this.queueing : showsQueue(comparison, inflation, variance)
  }

  /** Only while demand presses on the limit does throughput show capacity. */
  get throttled(): boolean {
    return this.#throttledMs > LIMIT.throttledShare * this.elapsedMs
  }

  /** Whether the limit held little back. In a fleet, even an overload presses on it only most of the time. */
  get slack(): boolean {
    return this.#throttledMs < (1 - LIMIT.throttledShare) * this.elapsedMs
  }

  /** The mean of each route that had an answer. Calls that are still running count too. */
  get latenciesMs(): Map<RouteStats, number> {
    const latenciesMs = new Map<RouteStats, number>()
    for (const [route, { answered, answeredMs, slotMs }] of this.#counts)
      if (answered > 0) latenciesMs.set(route, Math.max(slotMs, answeredMs) / answered)
    return latenciesMs
  }

  /** The answers times their baselines, of all routes or of those that `counts` picks. */
  workMs(counts = (_: RouteStats): boolean => true): number {
    return this.sum((each, route): number => (counts(route) ? worked(each) * this.#unloadedMsOf(route) : 0))
  }

  countsOf(route: RouteStats): Counts | undefined {
    return this.#counts.get(route)
  }

  count(what: keyof Counts): number {
    return this.sum((counts): number => counts[what])
  }

  add(reading: Reading, { throttled, waiting }: Pressure, elapsedMs: number): void {
    this.elapsedMs += elapsedMs
    this.waitingRank = Math.min(this.waitingRank, ...waiting)
    this.#typicalMs = reading.unloadedMs
    this.#lastInFlight = reading.inFlight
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
        droppedMs: 0,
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
    const squaredMs = this.sum((counts, route): number => worked(counts) * this.#unloadedMsOf(route) ** 2)
    return this.workMs() ** 2 / squaredMs >= calls || this.elapsedMs > 30 * minMs
  }

  /** The 503s beyond what is usual and chance. A route that only fails is broken, and does not count. */
  get excessRejected(): number {
    const working = (measure: (counts: Counts, route: RouteStats) => number): number =>
      this.sum((counts, route): number => (counts.answered > 0 ? measure(counts, route) : 0))
    const usual = working(({ ended }, route): number => ended * (route.usualRejected + LIMIT.rareFailures))
    return beyondChance(
      working(({ rejected }): number => rejected),
      usual,
    )
  }

  /** The lost calls beyond what a long tail and chance explain. */
  get excessDropped(): number {
    const usual = this.sum(
      ({ ended, dropped, droppedMs }, { baseline }): number =>
        ended * ((baseline.shareAbove(droppedMs / dropped) || 0) + LIMIT.rareFailures),
    )
    return beyondChance(this.count('dropped'), usual)
  }

  #compare(routes = this.#routes): Comparison {
    const total = (measure: (counts: Counts, baseline: Baseline) => number): number =>
      this.sum((counts, route): number =>
        route.baseline.known && routes.has(route) ? measure(counts, route.baseline) : 0,
      )
    const unloadedMs = total(({ answered }, { meanMs }): number => answered * meanMs)
    return {
      inflation: total(({ answeredMs }): number => answeredMs) / unloadedMs,
      crowding: total(({ slotMs }): number => slotMs) / total((counts, { meanMs }): number => worked(counts) * meanMs),
      variance: total(({ answered }, { variance }): number => answered * variance) / unloadedMs ** 2,
    }
  }

  #unloadedMsOf({ baseline }: RouteStats): number {
    return baseline.meanMs || this.#typicalMs
  }

  /** Over the routes that had calls in it and are still here. */
  sum(measure: (counts: Counts, route: RouteStats) => number): number {
    return sum(this.#counts, ([route, counts]): number => (this.#routes.has(route) ? measure(counts, route) : 0))
  }
}

/** Latency shows a queue best, unless the queue starves a few calls. While calls build up, the quick ones end first. */
function showsQueue({ inflation, crowding, variance }: Comparison, unqueued: number, itsVariance: number): boolean {
  const chance = Math.max(LIMIT.inflated, 1 + 2 * Math.sqrt(variance + itsVariance))
  const clear = chance * unqueued
  const starves = chance * inflation > unqueued && crowding > LIMIT.gain * clear
  return starves || (inflation > clear && crowding > LIMIT.inflated * unqueued)
}

/** Calls whose clients left early count as work too, since most services finish them. */
function worked({ ended, rejected, dropped }: Counts): number {
  return ended - rejected - dropped
}

function beyondChance(failures: number, usual: number): number {
  return failures - usual - STANDARD_ERRORS * Math.sqrt(usual)
}
