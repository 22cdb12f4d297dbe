import { Ceiling } from './ceiling.ts'
import {
  type Bounds,
  clamp,
  type Lesson,
  MEMORY_MS,
  type Phase,
  type Plan,
  type Reading,
  suspectAbove,
  unloadedMs,
  windowMs,
} from './plan.ts'
import { Pressure } from './pressure.ts'
import { Recovery } from './recovery.ts'
import { DOUBTFUL_INFLATION, Trial, type TrialDesign } from './trial.ts'
import { baselinesChanged, fellInFull, isRejecting, isStalled, STALL_REST_MS } from './verdict.ts'

/** limit = GAIN × useful concurrency + 1: enough above the knee that no worker waits for the gateway. */
const GAIN = 1.5
/** The gain while throughput does not show capacity: demand is not pressing, or latency is not inflated. */
const ROOMY_GAIN = 2.5
/** The gain until a trial has confirmed that the upstream is full. A false suspicion is then soon outgrown. */
const UNTRIED_GAIN = 3
const INFLATED = 1.15
/** Without a trial, the limit stays above this part of its peak. A slower upstream must not talk it down. */
const UNTRIED_FLOOR = 0.85
const MIN_LIMIT = 2
/** A routine trial cuts to this part of useful concurrency, and to the second after one that found it overrated. */
const ROUTINE_DEPTH = 0.75
const SEARCHING_DEPTH = 0.55
/** The rest between routine trials, in trial lengths. It doubles while they agree. */
const FIRST_REST = 2
const LONGEST_REST = 32
/** A slow upstream's idle limit is kept for this many windows, if that is longer than `MEMORY_MS`. */
const MEMORY_WINDOWS = 100
/** It is dropped after only this many windows if it has been outgrown, or has never refused anything. */
const DISPROVED_WINDOWS = 5
/** Useful concurrency this many times that of the last trial has outgrown the limit. */
const OUTGROWN = 1.3
/** A trial comes early if latency is this inflated under a limit that only its floor holds up, */
const EARLY_INFLATION = 1.8
/** or, after this many windows, if useful concurrency has grown this much since the last. */
const EARLY_WINDOWS = 8
const EARLY_GROWTH = 1.5
/** Two trials agree if useful concurrency differs by less than this factor. */
const AGREEMENT = 1.25
/** Each unclear trial doubles the samples of the next, up to this many times. */
const MAX_EFFORT = 8

/** Finds one upstream's limit from the whole fleet's readings. docs/shedding.md gives the reasoning. */
export class Controller {
  plan: Plan
  readonly #pressure: Pressure
  /** The limit that latency calls for. Infinity while the upstream is open. */
  #limit: number
  #floor: number
  #limitedMs: number
  #ceiling: Ceiling | undefined
  #trial: Trial | undefined
  #recovery: Recovery | undefined
  /** Useful concurrency after the last trial. Undefined until one has confirmed that the upstream is full. */
  #triedUseful: number | undefined
  #design = { depth: ROUTINE_DEPTH, effort: 1 }
  #rest = FIRST_REST
  #stepStartedMs: number
  #trialEndedMs = -Infinity
  #nextTrialMs = 0
  #nextRejectionTrialMs = 0
  #stalledMs = -Infinity

  /** Carries on from another gateway's plan, without its trial. */
  constructor(from: Plan, nowMs: number) {
    const limited = from.steadyLimit < Infinity
    this.#pressure = new Pressure(nowMs)
    this.#limit = from.steadyLimit
    this.#floor = limited ? UNTRIED_FLOOR * from.steadyLimit : 0
    this.#triedUseful = limited ? from.steadyLimit / GAIN : undefined
    if (from.ceiling < Infinity) this.#ceiling = new Ceiling(from.ceiling, from.ceiling)
    this.#stepStartedMs = this.#limitedMs = nowMs
    this.plan = { ...from, step: from.step + 1, phase: 'watch', lesson: 'nothing', limit: from.steadyLimit }
  }

  /** `inStep` says that every gateway has taken up the current step, so that the reading is about it. */
  update(reading: Reading, inStep: boolean, bounds: Bounds, nowMs: number): Plan {
    this.#pressure.update(reading, nowMs)
    if (this.#limit < Infinity && isStalled(reading)) this.#backOff(reading, nowMs)
    else if (this.#recovery) this.#recover(this.#recovery, reading, nowMs)
    else if (!this.#trial) this.#watch(reading, inStep, bounds, nowMs)
    else if (inStep) this.#advance(this.#trial, reading, bounds, nowMs)

    const trial = this.#trial
    const { phase } = this.plan
    const ceiling = this.#ceiling?.slots ?? Infinity
    const steadyLimit = clamp(Math.min(this.#limit, ceiling), bounds)
    // A cut below the knee costs goodput, so it ends before the verdict.
    const cutting = trial && (phase === 'drain' || phase === 'during' || (phase === 'compare' && !trial.belowKnee))
    this.plan = { ...this.plan, ceiling, steadyLimit, limit: cutting ? trial.cut : steadyLimit }
    return this.plan
  }

  #watch(reading: Reading, inStep: boolean, bounds: Bounds, nowMs: number): void {
    this.#forgetIdleLimits(reading, nowMs)
    const canCut = reading.inFlight > bounds.min
    if (this.#limit < Infinity) {
      this.#track(reading)
      if (canCut && this.#wantsTrial(reading, nowMs)) this.#begin('latency', nowMs)
    } else if (canCut && reading.inFlight > suspectAbove(reading)) {
      this.#limit = this.#floor = suspectAbove({ ...reading, young: 0 })
      this.#limitedMs = this.#pressure.boundMs = nowMs
      this.#begin('latency', nowMs)
    }
    const counted = nowMs - this.#stepStartedMs >= Math.max(windowMs(reading), 1.5 * unloadedMs(reading))
    if (!this.#trial && inStep && counted) this.#watchRejections(reading, canCut, nowMs)
  }

  #forgetIdleLimits(reading: Reading, nowMs: number): void {
    const { boundMs, refusedMs } = this.#pressure
    const window = windowMs(reading)
    const forgotten = nowMs - boundMs > Math.max(MEMORY_MS, MEMORY_WINDOWS * window)
    const needless = refusedMs < this.#limitedMs || reading.useful > OUTGROWN * (this.#triedUseful ?? 0)
    if (forgotten) this.#ceiling = undefined
    if (forgotten || (needless && nowMs - boundMs > DISPROVED_WINDOWS * window)) {
      this.#limit = Infinity
      this.#triedUseful = undefined
    }
  }

  #track({ useful, busy }: Reading): void {
    const saturated = this.#pressure.standing && busy > INFLATED * useful
    const gain = this.#triedUseful === undefined ? UNTRIED_GAIN : saturated ? GAIN : ROOMY_GAIN
    this.#floor = Math.max(this.#floor, UNTRIED_FLOOR * (GAIN * useful + 1))
    this.#limit = Math.max(MIN_LIMIT, this.#floor, gain * useful + 1)
  }

  #wantsTrial(reading: Reading, nowMs: number): boolean {
    const { useful, busy } = reading
    if (reading.late > 0 || !this.#pressure.standing || busy <= INFLATED * useful) return false
    if (this.#triedUseful === undefined && busy < EARLY_INFLATION * useful) return false
    const doubtful = busy > EARLY_INFLATION * useful && this.#limit > DOUBTFUL_INFLATION * useful + 1
    const grown = useful > EARLY_GROWTH * (this.#triedUseful ?? Infinity)
    const restedWindows = (nowMs - this.#trialEndedMs) / windowMs(reading)
    if (doubtful && restedWindows > 1) return true
    return this.#pressure.lasting && (nowMs >= this.#nextTrialMs || (grown && restedWindows > EARLY_WINDOWS))
  }

  #watchRejections(reading: Reading, canCut: boolean, nowMs: number): void {
    const ceiling = this.#ceiling
    this.#enter('watch', nowMs)
    if (isRejecting(reading, ceiling ? 1 : 3)) {
      if (!ceiling?.lower() && canCut && nowMs >= this.#nextRejectionTrialMs) this.#begin('rejections', nowMs)
    } else if (ceiling && reading.bound > 0 && ceiling.slots < this.#limit) ceiling.raise()
  }

  /** With nothing answered there is nothing to compare, so the limit falls without a trial. */
  #backOff({ peakUseful }: Reading, nowMs: number): void {
    if (nowMs - this.#stalledMs < STALL_REST_MS) return
    this.#stalledMs = nowMs
    this.#recovery ??= new Recovery(GAIN * peakUseful + 1, nowMs)
    this.#limit = this.#floor = Math.max(MIN_LIMIT, Math.min(this.#limit / 2, GAIN * peakUseful + 4))
    this.#triedUseful = this.#limit / GAIN
    this.#endTrial(nowMs, STALL_REST_MS)
  }

  #recover(recovery: Recovery, reading: Reading, nowMs: number): void {
    const limit = recovery.next(this.#limit, reading, nowMs)
    if (limit === undefined) this.#recovery = undefined
    else this.#limit = this.#floor = limit
  }

  #begin(question: TrialDesign['question'], nowMs: number): void {
    this.#trial = new Trial({ question, ...this.#design })
    this.#enter('before', nowMs)
  }

  #advance(trial: Trial, reading: Reading, bounds: Bounds, nowMs: number): void {
    const { phase } = this.plan
    const unconfirmed = this.#triedUseful === undefined && trial.design.question === 'latency'
    if (unconfirmed && phase === 'before') this.#track(reading)
    const next = this.#hasPassed(trial, reading, nowMs)
      ? 'watch'
      : trial.next(phase, reading, nowMs - this.#stepStartedMs, bounds, nowMs)
    // A queue shows in the answers before long. Until it does, the late calls may have another cause.
    if (next === phase || (unconfirmed && next === 'drain' && reading.busy < GAIN * reading.useful)) return
    if (next === 'drain' && trial.belowKnee) this.#limit = Math.min(this.#limit, 2 * reading.useful + 1)
    if (next === 'learn') this.#enter(next, nowMs, this.#conclude(trial, reading, nowMs))
    else if (next !== 'watch') this.#enter(next, nowMs)
    else if (phase === 'learn') this.#settle(trial, reading, nowMs)
    else this.#endTrial(nowMs, FIRST_REST * windowMs(reading))
  }

  /** Whether the trouble that started a trial has gone by itself, or a gateway's own delay would spoil the samples. */
  #hasPassed({ design }: Trial, reading: Reading, nowMs: number): boolean {
    const { phase } = this.plan
    const quietWindows = (nowMs - this.#pressure.boundMs) / windowMs(reading)
    if (reading.late > 0 && phase !== 'learn') return true
    if (phase === 'during') return quietWindows > 2
    if (phase !== 'before' || design.question === 'rejections') return false
    return quietWindows > 1 || (this.#triedUseful === undefined && reading.inFlight < 1.5 * reading.useful)
  }

  #conclude(trial: Trial, reading: Reading, nowMs: number): Lesson {
    const verdict = trial.verdict(reading)
    const { cut, belowKnee, inFlightBefore } = trial
    this.#design.effort = verdict === 'unclear' ? Math.min(MAX_EFFORT, 2 * this.#design.effort) : 1
    if (trial.design.question === 'rejections') {
      if (verdict === 'helped') this.#ceiling = new Ceiling(Math.max(cut, Math.floor(inFlightBefore)), cut)
      else
        this.#nextRejectionTrialMs =
          nowMs + (verdict === 'unclear' ? FIRST_REST : LONGEST_REST) * (nowMs - trial.cutAtMs)
      if (verdict === 'no-effect') this.#ceiling = undefined
      return verdict === 'no-effect' ? 'faulty' : 'nothing'
    }
    if (verdict === 'no-effect') {
      this.#floor = (belowKnee ? GAIN : ROOMY_GAIN) * inFlightBefore
      return 'slower'
    }
    if (belowKnee) this.#floor = cut
    else if (verdict === 'helped') {
      this.#limit = cut
      this.#floor = fellInFull(reading) ? cut / 2 : cut
    } else this.#floor = inFlightBefore
    if (!belowKnee) return 'nothing'
    return baselinesChanged(reading) ? 'changed' : 'unqueued'
  }

  /** Ends a trial once every gateway has corrected its baselines, and decides when and how deep the next one cuts. */
  #settle(trial: Trial, reading: Reading, nowMs: number): void {
    if (trial.design.question === 'latency' && this.#limit < Infinity) {
      const { lesson } = this.plan
      const change = reading.useful / (this.#triedUseful ?? reading.useful)
      const agreed = lesson === 'unqueued' && change > 1 / AGREEMENT && change < AGREEMENT
      this.#rest = agreed ? Math.min(LONGEST_REST, 2 * this.#rest) : FIRST_REST
      this.#design.depth = lesson === 'changed' && change < 0.9 ? SEARCHING_DEPTH : ROUTINE_DEPTH
      this.#triedUseful = lesson === 'slower' && !trial.belowKnee ? undefined : reading.useful
      this.#track(reading)
    }
    this.#endTrial(nowMs, this.#rest * (nowMs - trial.cutAtMs))
  }

  #endTrial(nowMs: number, restMs: number): void {
    this.#trial = undefined
    this.#trialEndedMs = nowMs
    this.#nextTrialMs = nowMs + restMs
    this.#enter('watch', nowMs)
  }

  #enter(phase: Phase, nowMs: number, lesson: Lesson = 'nothing'): void {
    this.plan = { ...this.plan, step: this.plan.step + 1, phase, lesson }
    this.#stepStartedMs = nowMs
  }
}
