import { sum } from '../average.ts'
import { lateThroughputRatioOf } from '../measure/pace.ts'
import type { Reading } from '../measure/reading.ts'
import { byPath, type RouteStats } from '../measure/route-stats.ts'
import type { ThroughputWindow } from '../measure/throughput-window.ts'
import type { Tick } from '../measure/tick.ts'
import { BASELINE, CALLS, LIMIT, PROBE, STANDARD_ERRORS } from '../tuning.ts'
import { Drain } from './drain.ts'
import type { Probe } from './probe.ts'

/** One route's calls in a probe, and what each would take if there was a queue or if there was none. */
interface Expectation {
  readonly calls: number
  readonly spentMs: number
  readonly queueMs: number
  readonly noQueueMs: number
  readonly spread: number
}

interface Cut {
  readonly cut: number
  /** Whether calls have kept their spread, as in a slowdown. */
  readonly stretched: boolean
  readonly nowMs: number
}

/** Undefined if the probe must run to its end. */
export function priorLatencyOf(
  routes: ReadonlySet<RouteStats>,
  before: ThroughputWindow,
  { rising }: Reading,
  { cut, stretched, nowMs }: Cut,
): PriorLatency | undefined {
  // Uneven calls seem quicker by chance, so latency must fall at least half as far as a queue's would.
  if (stretched)
    return new PriorLatency(routes, before, new Drain(routes, Math.sqrt(cut / before.meanInFlight), nowMs), false)
  const throughputRatio = lateThroughputRatioOf(routes) ?? before.throughputRatio
  // A service that had only turned slow would not have answered more.
  if (rising && throughputRatio > LIMIT.inflated) return undefined
  return new PriorLatency(routes, before, new Drain(routes, 1, nowMs), rising || throughputRatio > LIMIT.gain)
}

/**
 * What each route's calls took before a probe. If the probe's own calls take as long, there was no queue. That shows
 * before they have ended, so a service that has only turned slow is held back for a latency or two.
 */
export class PriorLatency {
  readonly drain: Drain
  readonly #answers = new Map<RouteStats, { answered: number; answeredMs: number }>()
  readonly #before: ThroughputWindow
  readonly #queueLikely: boolean
  /** Before the excess had drained, and since. */
  readonly #draining = { elapsedMs: 0, workMs: 0 }
  readonly #cut = { elapsedMs: 0, workMs: 0 }

  constructor(routes: Iterable<RouteStats>, before: ThroughputWindow, drain: Drain, queueLikely: boolean) {
    this.drain = drain
    this.#before = before
    this.#queueLikely = queueLikely
    for (const route of routes) this.#answers.set(route, { answered: 0, answeredMs: 0, ...before.countsOf(route) })
  }

  /** Call it at each tick of the probe. */
  update({ draining }: Probe, { elapsedMs }: Tick): void {
    if (draining) this.#countDrained()
    const phase = draining ? this.#draining : this.#cut
    phase.elapsedMs += elapsedMs
    phase.workMs += this.#workMs(({ news }): number => news.answered)
  }

  /** Whether the probe's calls have already taken far longer than they would if it had shortened a queue. */
  persists({ cut }: Probe, { heardMs, nowMs }: Tick): boolean {
    // Any sooner, a short pause of the service would look the same.
    if (this.#cut.elapsedMs < CALLS.minPatienceMs || this.#throughputHolds || this.drain.collapsed) return false

    const expected = [...this.#answers.keys()].flatMap((route): Expectation[] => {
      const { probed, baseline } = route
      const noQueueMs = this.#meanMsOf(route)
      if (!probed || noQueueMs === 0) return []
      const unloadedMs = baseline.trusted ? Math.min(noQueueMs, baseline.meanMs) : 0
      const queueMs = Math.max(unloadedMs, (noQueueMs * cut) / this.#before.meanInFlight)
      const spread = Math.max(baseline.spread, this.#before.spread || 0)
      // Calls whose clients had spent their patience waiting are not timed.
      const calls = probed.running + probed.answered + probed.dropped
      return [{ calls, spentMs: probed.spentMs(heardMs, nowMs), queueMs, noQueueMs, spread }]
    })
    const total = (measure: (each: Expectation) => number): number =>
      sum(expected, (each): number => each.calls * measure(each))
    const spentMs = sum(expected, (each): number => each.spentMs)
    const queueMs = total((each): number => each.queueMs)
    const noQueueMs = total((each): number => each.noQueueMs)
    const errorMs = Math.sqrt(total((each): number => each.spread * each.queueMs ** 2))
    // Clients that bypass the gateway keep a queue standing for a while after the cut.
    const waitMs = 2 * Math.min(CALLS.minPatienceMs, noQueueMs / total((): number => 1))
    const waited = this.#cut.elapsedMs > waitMs && spentMs > PROBE.depth * noQueueMs
    const midwayMs = Math.sqrt(queueMs * noQueueMs)
    const beyondChance = spentMs > Math.max(midwayMs, LIMIT.agreement * queueMs, queueMs + STANDARD_ERRORS * errorMs)
    return beyondChance && (waited || !this.#queueLikely)
  }

  /** Makes these latencies the baselines. A route that had no answer is measured anew. */
  adopt(nowMs: number): void {
    const { latenciesMs } = this.drain
    // The answers may still include quick ones from before the slowdown. The calls that were in flight do not.
    const ownMsOf = (route: RouteStats): number => Math.max(this.#meanMsOf(route), latenciesMs.get(route) ?? 0)
    const answersOf = (route: RouteStats): number => this.#answers.get(route)?.answered ?? 0
    for (const path of byPath(this.#answers.keys())) {
      const pathMs = sum(path, (route): number => answersOf(route) * ownMsOf(route)) / sum(path, answersOf)
      for (const route of path) {
        const [{ baseline }, answered] = [route, answersOf(route)]
        route.leaveProbe()
        if (answered > 0 && ownMsOf(route) < LIMIT.inflated * baseline.meanMs) continue
        // A class's few calls can be quick by chance. It would then always be late, which stops the limit from growing.
        const meanMs = Math.max(ownMsOf(route), answered > 0 && answered < BASELINE.firmCalls ? pathMs : 0)
        baseline.restart(meanMs, this.#before.spread || 0, nowMs)
        Object.assign(baseline, { meanMs, weight: Math.min(answered, BASELINE.batchCalls) })
        route.resume(nowMs)
      }
    }
  }

  /** A full service answers as much as before, even while calls that have lost their slots still queue in it. */
  get #throughputHolds(): boolean {
    const beforeMs = this.#workMs((route): number => this.#before.countsOf(route)?.answered ?? 0)
    const most = Math.max(beforeMs / this.#before.elapsedMs, this.#draining.workMs / this.#draining.elapsedMs || 0)
    return this.#cut.workMs / this.#cut.elapsedMs > PROBE.descent * most
  }

  /** A route that had no answer before the cut goes by its latest ones. */
  #workMs(answersOf: (route: RouteStats) => number): number {
    return sum(
      this.#answers.keys(),
      (route): number => answersOf(route) * (this.#meanMsOf(route) || route.news.answeredMs / route.news.answered || 0),
    )
  }

  /** The answers before the cut are only the quick ones, above all behind a cache, so those of the drain count too. */
  #countDrained(): void {
    for (const [{ news }, answers] of this.#answers) {
      answers.answered += news.answered
      answers.answeredMs += news.answeredMs
    }
  }

  #meanMsOf(route: RouteStats): number {
    const { answered = 0, answeredMs = 0 } = this.#answers.get(route) ?? {}
    return answeredMs / answered || 0
  }
}
