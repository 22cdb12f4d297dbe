import { sum } from '../average.ts'
import { callsToMeasure, type Reading, type Tick } from '../measure/reading.ts'
import type { RouteStats } from '../measure/route-stats.ts'
import { Sample } from '../measure/sample.ts'
import { BASELINE, LIMIT } from '../tuning.ts'

/** How the calls sent during a cut compare with their baselines. */
export interface ProbeResult {
  readonly inflation: number
  readonly delayMs: number
  /** Whether they took what trusted baselines said they would. */
  readonly confirms: boolean
  /** Whether they took clearly less than the same calls did before the cut. */
  readonly fell: boolean
  /** The share that were answered 503. */
  readonly rejected: number
}

/** Follows the calls that are sent while the limit is cut, which alone can tell a queue from a slow service. */
export class Probe {
  readonly cut: number
  readonly #startedMs: number
  /** If it is not given, the calls that drain give it. */
  #delayBeforeMs: number | undefined
  /** The span of its calls. It begins once the excess has drained. */
  #fromMs: number | undefined
  #untilMs = Infinity

  constructor(cut: number, delayBeforeMs: number | undefined, nowMs: number) {
    this.cut = Math.max(1, Math.round(cut))
    this.#delayBeforeMs = delayBeforeMs
    this.#startedMs = nowMs
  }

  /** Undefined until enough calls have been sent, and nearly all of those have ended. */
  result(routes: ReadonlySet<RouteStats>, reading: Reading, { heardMs, nowMs }: Tick): ProbeResult | undefined {
    const overdue = nowMs - this.#startedMs > 100 * Math.max(100, reading.unloadedMs)
    if (this.#fromMs === undefined) {
      if (reading.inFlight > LIMIT.inflated * this.cut + 1 && !overdue) return undefined
      this.#fromMs = nowMs
      this.#delayBeforeMs ??= reading.delayMs ?? Infinity
      for (const route of routes) route.probed = new Sample(nowMs)
    }
    const sampled = [...routes].filter((route): route is Sampled => route.probed !== undefined && route.baseline.known)
    if (this.#untilMs === Infinity) {
      const calls = workOf(sampled, 'sent') ** 2 / workOf(sampled, 'sent', 2)
      if (!(calls >= 0.75 * callsToMeasure(reading)) && !overdue) return undefined
      this.#untilMs = nowMs
      for (const { probed } of sampled) probed.untilMs = nowMs
    }
    const finished = workOf(sampled, 'ended') >= BASELINE.endedShare * workOf(sampled, 'sent')
    if (heardMs < this.#untilMs || !(finished || overdue)) return undefined

    // A route that only fails is broken, and says nothing of the load.
    const answering = sampled.filter(({ probed }): boolean => probed.answered > 0)
    const trusted = answering.filter(({ baseline }): boolean => baseline.trusted)
    const timed =
      workOf(trusted, 'answered', 0) >= Math.min(LIMIT.calls, workOf(answering, 'answered', 0) / 3)
        ? trusted
        : answering
    const answers = workOf(timed, 'answered', 0)
    const unloadedMs = workOf(timed, 'answered') / answers
    const meanMs = sum(timed, ({ probed }): number => probed.spentMs(heardMs, nowMs)) / answers
    const inflation = meanMs / unloadedMs || 1
    return {
      inflation,
      delayMs: meanMs - unloadedMs || 0,
      confirms: timed === trusted && inflation > 1 / LIMIT.inflated && inflation < LIMIT.agreement,
      fell: LIMIT.inflated * meanMs < unloadedMs + (this.#delayBeforeMs as number),
      rejected: workOf(answering, 'rejected', 0) / workOf(answering, 'ended', 0) || 0,
    }
  }
}

type Sampled = RouteStats & { readonly probed: Sample }

function workOf(routes: readonly Sampled[], count: 'sent' | 'ended' | 'answered' | 'rejected', power = 1): number {
  return sum(routes, ({ probed, baseline }): number => probed[count] * baseline.meanMs ** power)
}

/** Takes a probe's calls as unqueued. Routes that it did not sample are taken to have been as wrong as the rest. */
export function learnFrom(
  { inflation, delayMs, confirms }: ProbeResult,
  routes: Iterable<RouteStats>,
  nowMs: number,
): void {
  for (const route of routes) {
    const { baseline, probed } = route
    route.probed = undefined
    if (!baseline.known) continue
    const scaledMs = (inflation - 1) * baseline.meanMs
    const errorMs = Math.abs(scaledMs) < Math.abs(delayMs) ? scaledMs : delayMs
    // A probe's calls may still have met a short queue, so a small rise is mostly doubted.
    baseline.meanMs += confirms && errorMs > 0 ? errorMs / 3 : errorMs
    baseline.weight = Math.min(baseline.weight, 2 * BASELINE.batchCalls + 3 * (probed?.answered ?? 0))
    baseline.trusted &&= confirms
    if (!confirms) route.pace.usualPerMs = 0
    if (!probed || probed.answered === 0) continue
    const finished = probed.ended >= BASELINE.endedShare * probed.sent
    baseline.blend(probed, finished ? probed.spentMs(nowMs, nowMs) / probed.answered : baseline.meanMs, nowMs)
    route.usual = { rejected: probed.rejected / probed.ended, dropped: probed.dropped / probed.ended }
  }
}
