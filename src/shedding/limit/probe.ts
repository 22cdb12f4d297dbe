import { sum } from '../average.ts'
import { callsToMeasure, type Reading } from '../measure/reading.ts'
import type { RouteStats } from '../measure/route-stats.ts'
import { hasCollapsed, Sample } from '../measure/sample.ts'
import type { Tick } from '../measure/tick.ts'
import { BASELINE, LIMIT, PROBE } from '../tuning.ts'

/** How the calls sent during a cut compare with their baselines. */
export interface ProbeResult {
  /** The routes that it rests on, and the mean latency of each. */
  readonly latenciesMs: ReadonlyMap<RouteStats, number>
  readonly answers: number
  readonly inflation: number
  /** Of the inflation, by chance. */
  readonly variance: number
  readonly delayMs: number
  /** Whether they took what trusted baselines said they would. */
  readonly confirms: boolean
  /** Whether they took clearly less than the same calls did before the cut, if that is known. */
  readonly latency: 'fell' | 'held' | 'unknown'
  readonly collapsed: boolean
  /** Whether a flooded route still queues. It may have no answer in the probe, which then says nothing of it. */
  readonly stillQueued: boolean
  /** The share that were answered 503. */
  readonly rejected: number
  /** The calls that were really in the service, which a deeper cut must go below to show anything. */
  readonly concurrency: number
}

type Sampled = RouteStats & { readonly probed: Sample }

/** How long calls took before the cut. It is read once the probe has ended. */
interface Earlier {
  readonly latenciesMs: ReadonlyMap<RouteStats, number>
  /** Stands in for the routes that it lacks. Of many routes, each cut samples other ones. */
  readonly delayMs?: number
}

/** Follows the calls that are sent while the limit is cut, which alone can tell a queue from a slow service. */
export class Probe {
  readonly cut: number
  readonly #startedMs: number
  readonly #earlier: Earlier | undefined
  /** The span of its calls. It begins once the excess has drained. */
  #fromMs: number | undefined
  #untilMs = Infinity
  /** Since it started, whenever they were sent. */
  #answered = 0

  constructor(cut: number, earlier: Earlier | undefined, nowMs: number) {
    this.cut = Math.max(1, Math.round(cut))
    this.#earlier = earlier
    this.#startedMs = nowMs
  }

  get draining(): boolean {
    return this.#fromMs === undefined
  }

  /** Undefined until enough calls have been sent, and nearly all of those have ended. */
  result(
    routes: ReadonlySet<RouteStats>,
    reading: Reading,
    full: boolean,
    { heardMs, nowMs }: Tick,
  ): ProbeResult | undefined {
    const longestMs = PROBE.maxLatencies * Math.max(100, reading.unloadedMs)
    this.#answered += sum(routes, ({ news }): number => news.answered)
    if (this.#fromMs === undefined) {
      if (reading.inFlight > LIMIT.inflated * this.cut + 1 && nowMs - this.#startedMs <= longestMs) return undefined
      this.#fromMs = nowMs
      for (const route of routes) route.probed = new Sample(nowMs)
    }
    // A long drain must not use up the time of the probe's own calls.
    const overdue = nowMs - this.#fromMs > longestMs
    const sampled = [...routes].filter((route): route is Sampled => route.probed !== undefined && route.baseline.known)
    const trusted = sampled.filter(({ baseline }): boolean => baseline.trusted)
    const judged = workOf(trusted, 'sent', 0) >= workOf(sampled, 'sent', 0) / 3 ? trusted : sampled
    // Slow calls carry most of the work, so it is their number that counts.
    const calls = workOf(judged, 'sent') ** 2 / workOf(judged, 'sent', 2)
    if (this.#untilMs === Infinity) {
      const lasted = nowMs - this.#fromMs > PROBE.slowCallLatencies * reading.unloadedMs
      const enough = lasted && !full ? PROBE.hastyCalls : 0.75 * callsToMeasure(reading)
      // With few slots that many would take long, and fewer will do unless latencies vary widely.
      const least = Math.max(BASELINE.batchCalls, LIMIT.callsPerVariance * reading.spread ** 2)
      const wanted = Math.min(enough, Math.max(least, PROBE.rounds * this.cut))
      if (!((lasted ? workOf(judged, 'sent', 0) : calls) >= wanted) && !overdue) return undefined
      this.#untilMs = nowMs
      for (const { probed } of sampled) probed.untilMs = nowMs
    }
    const ended = workOf(judged, 'ended') / workOf(judged, 'sent')
    const tailMs = (BASELINE.tailLatencies * reading.unloadedMs * reading.spread) / 2
    const settled = ended >= 1 || (ended >= BASELINE.endedShare && nowMs - this.#untilMs > tailMs)
    if (heardMs < this.#untilMs || !(settled || overdue)) return undefined

    // A route that only fails is broken, and says nothing of the load.
    const timed = judged.filter(({ probed }): boolean => probed.answered > 0)
    const answers = workOf(timed, 'answered', 0)
    const unloadedMs = workOf(timed, 'answered') / answers
    const meanMs = sum(timed, ({ probed }): number => probed.spentMs(heardMs, nowMs)) / answers
    const inflation = meanMs / unloadedMs || 1
    const variance = Math.min(2, reading.spread) / calls || 0
    const chance = Math.max(LIMIT.inflated, 1 + 2 * Math.sqrt(variance))
    // Slots that are kept for calls whose clients left may be empty in the service. Little's law shows how many were not.
    const met = (this.#answered / (nowMs - this.#startedMs)) * meanMs
    const underfilled = judged === trusted && chance * met < this.cut
    const beforeMs = unloadedMs + this.#meanDelayBeforeMs(timed)
    const queueing = sampled.filter((route): boolean => route.lags(inflation) && route.pace.surged)
    const stillQueued = queueing.length > 0
    const latenciesMs = new Map<RouteStats, number>()
    for (const route of timed) latenciesMs.set(route, route.probed.spentMs(heardMs, nowMs) / route.probed.answered)
    for (const route of queueing) latenciesMs.set(route, route.latestMs)
    return {
      latenciesMs,
      answers,
      inflation,
      variance,
      delayMs: meanMs - unloadedMs || 0,
      stillQueued,
      confirms:
        !stillQueued && judged === trusted && chance * inflation > 1 && inflation < Math.max(chance, LIMIT.agreement),
      latency: chance * meanMs < beforeMs ? (beforeMs < Infinity ? 'fell' : 'unknown') : 'held',
      collapsed: hasCollapsed(judged.map(({ probed }): Sample => probed)),
      rejected: answers > 0 ? workOf(timed, 'rejected', 0) / workOf(timed, 'ended', 0) : 1,
      concurrency: underfilled ? Math.max(met, PROBE.descent * this.cut) : this.cut,
    }
  }

  /**
   * A cut changes the mix of routes, and some may be outside the queue, so each is compared with itself. Infinity if
   * none can be, so that a second cut is made to compare with the first.
   */
  #meanDelayBeforeMs(timed: readonly Sampled[]): number {
    const { latenciesMs, delayMs: typicalMs } = this.#earlier ?? {}
    let [calls, totalMs] = [0, 0]
    for (const route of timed) {
      const latencyMs = latenciesMs?.get(route)
      const delayMs = latencyMs === undefined ? typicalMs : latencyMs - route.baseline.meanMs
      if (delayMs === undefined) continue
      calls += route.probed.answered
      totalMs += route.probed.answered * delayMs
    }
    return calls > 0 ? totalMs / calls : Infinity
  }
}

function workOf(routes: readonly Sampled[], count: 'sent' | 'ended' | 'answered' | 'rejected', power = 1): number {
  return sum(routes, ({ probed, baseline }): number => probed[count] * baseline.meanMs ** power)
}
