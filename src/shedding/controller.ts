import { Ceiling } from './ceiling.ts'
import {
  type Lesson,
  type Phase,
  type Plan,
  type Reading,
  suspectAbove,
  unloadedMs,
  varianceLog,
  windowMs,
} from './plan.ts'
import { isRejecting, judgeLatency, judgeRejections, type Verdict } from './verdict.ts'

/** limit = GAIN × useful concurrency + 1: enough above the knee that no worker waits for the gateway. */
const GAIN = 1.5
/** A trial cuts to this part of useful concurrency, where nothing queues… */
const CUT = 0.75
/** …unless latency is inflated by more than this. The baseline is then in doubt, and the trial only halves. */
const DOUBTFUL_INFLATION = 2.2
/** Without a trial, the limit stays above this part of its peak. A slower upstream must not talk it down. */
const UNTRIED_FLOOR = 0.85
const MIN_LIMIT = 2
/** The rest between routine trials, in trial lengths. It doubles from the first to the second. */
const FIRST_REST = 2
const LONGEST_REST = 32
/** A limit that holds nothing back is dropped after this long. */
const MEMORY_MS = 60_000
const MEMORY_WINDOWS = 100

export interface Bounds {
  readonly min: number
  readonly max: number
}

interface Trial {
  readonly question: 'latency' | 'rejections'
  /** Whether the upstream was open until this trial. */
  readonly first: boolean
  startedMs: number
  cut: number
  belowKnee: boolean
  inFlightBefore: number
}

/** Finds one upstream's limit from the whole fleet's readings. `docs/shedding.md` gives the reasoning. */
export class Controller {
  plan: Plan
  #limit: number
  #floor: number
  #ceiling: Ceiling | undefined
  #trial: Trial | undefined
  #stepStartedMs: number
  #boundMs: number
  #nextTrialMs = 0
  #nextRejectionTrialMs = 0
  #rest = FIRST_REST
  /** The limit that the last trial left. */
  #triedLimit: number
  #lastVerdict: Verdict = 'helped'
  #sampleScale = 1

  /** Carries on from another gateway's plan, without its trial. */
  constructor(from: Plan, nowMs: number) {
    this.#limit = this.#triedLimit = from.steadyLimit
    this.#floor = from.steadyLimit < Infinity ? UNTRIED_FLOOR * from.steadyLimit : 0
    if (from.ceiling < Infinity) this.#ceiling = new Ceiling(from.ceiling, from.ceiling)
    this.#stepStartedMs = this.#boundMs = nowMs
    this.plan = { ...from, step: from.step + 1, phase: 'watch', lesson: 'nothing', limit: from.steadyLimit }
  }

  /** `inStep` says that every gateway has taken up the current step, so that the reading is about it. */
  update(reading: Reading, inStep: boolean, bounds: Bounds, nowMs: number): Plan {
    if (reading.bound > 0) this.#boundMs = nowMs
    const trial = this.#trial
    if (!trial) this.#watch(reading, inStep, bounds, nowMs)
    else if (inStep) this.#advance(trial, reading, bounds, nowMs)

    const ceiling = this.#ceiling?.slots ?? Infinity
    const steadyLimit = clamp(Math.min(this.#limit, ceiling), bounds)
    const { phase } = this.plan
    const cutting = phase === 'drain' || phase === 'during' || (phase === 'compare' && !trial?.belowKnee)
    this.plan = { ...this.plan, ceiling, steadyLimit, limit: trial && cutting ? trial.cut : steadyLimit }
    return this.plan
  }

  #watch(reading: Reading, inStep: boolean, bounds: Bounds, nowMs: number): void {
    const window = windowMs(reading)
    const open = this.#limit === Infinity
    if (!open) this.#track(reading)
    const unboundMs = nowMs - this.#boundMs
    const outgrown = this.#limit > 1.3 * this.#triedLimit && unboundMs > 5 * window
    if (unboundMs > Math.max(MEMORY_MS, MEMORY_WINDOWS * window)) this.#ceiling = undefined
    if (outgrown || unboundMs > Math.max(MEMORY_MS, MEMORY_WINDOWS * window)) this.#limit = Infinity
    // At the policy's minimum there is nothing to cut.
    if (reading.inFlight <= bounds.min) {
      this.#watchRejections(reading, inStep, nowMs, false)
      return
    }

    if (open && reading.inFlight > suspectAbove(reading)) {
      this.#limit = suspectAbove(reading)
      this.#boundMs = nowMs
      this.#begin('latency', true, nowMs)
    } else if (!open && reading.bound > 0 && this.#wantsTrial(reading, nowMs)) this.#begin('latency', false, nowMs)
    else this.#watchRejections(reading, inStep, nowMs, true)
  }

  #track({ useful }: Reading): void {
    const target = Math.max(MIN_LIMIT, GAIN * useful + 1)
    this.#floor = Math.max(this.#floor, UNTRIED_FLOOR * target)
    this.#limit = Math.max(target, this.#floor)
  }

  #wantsTrial(reading: Reading, nowMs: number): boolean {
    const { inFlight, useful } = reading
    if (inFlight < 1.2 * useful) return false
    if (nowMs >= this.#nextTrialMs) return true
    const rested = nowMs - this.#endedMs > windowMs(reading)
    return rested && (inFlight > DOUBTFUL_INFLATION * useful + 1 || this.#limit > 1.5 * this.#triedLimit)
  }
  #endedMs = 0

  #watchRejections(reading: Reading, inStep: boolean, nowMs: number, canCut: boolean): void {
    if (!inStep || nowMs - this.#stepStartedMs < Math.max(windowMs(reading), 1.5 * unloadedMs(reading))) return
    const ceiling = this.#ceiling
    if (isRejecting(reading, ceiling ? 1 : 3)) {
      if (!ceiling?.lower() && canCut && nowMs >= this.#nextRejectionTrialMs) {
        this.#begin('rejections', false, nowMs)
        return
      }
    } else if (ceiling && reading.bound > 0 && ceiling.slots < this.#limit) ceiling.raise()
    this.#enter('watch', nowMs)
  }

  #begin(question: Trial['question'], first: boolean, nowMs: number): void {
    this.#trial = { question, first, startedMs: nowMs, cut: 0, belowKnee: false, inFlightBefore: 0 }
    this.#enter('before', nowMs)
  }

  #advance(trial: Trial, reading: Reading, bounds: Bounds, nowMs: number): void {
    const elapsedMs = nowMs - this.#stepStartedMs
    const latencyMs = unloadedMs(reading)
    const samples = this.#sampleScale * (16 + 50 * Math.min(2, varianceLog(reading)))
    const sampled = reading.stepSent >= samples && elapsedMs >= latencyMs / 2
    const stalled = reading.stepLost > reading.stepAnswered && reading.stepLost >= Math.min(samples, this.plan.limit)
    switch (this.plan.phase) {
      case 'before': {
        const idle = nowMs - this.#boundMs > windowMs(reading)
        const recovered = trial.first && reading.inFlight < 1.5 * reading.useful
        if (trial.question === 'latency' && (idle || recovered)) this.#callOff(trial, nowMs)
        else if (sampled || stalled) this.#cut(trial, reading, bounds, nowMs)
        return
      }
      case 'drain':
        if (reading.inFlight <= 1.1 * trial.cut + 1 || reading.stepSent >= trial.inFlightBefore)
          this.#enter('during', nowMs)
        return
      case 'during':
        trial.belowKnee &&= reading.stepMeanInFlight <= Math.max(1, 0.9 * reading.useful) || !sampled
        if (sampled || stalled) this.#enter('compare', nowMs)
        else if (nowMs - this.#boundMs > 4 * windowMs(reading)) this.#callOff(trial, nowMs)
        return
      case 'compare':
        if (reading.trialPending === 0) this.#conclude(trial, reading, nowMs)
        return
      default:
        this.#finish(reading, trial, nowMs)
    }
  }

  #cut(trial: Trial, reading: Reading, bounds: Bounds, nowMs: number): void {
    const inFlight = Math.min(Math.max(reading.stepMeanInFlight, 1), this.plan.limit)
    trial.inFlightBefore = inFlight
    trial.startedMs = nowMs
    let cut = CUT * inFlight
    if (trial.question === 'latency') {
      trial.belowKnee = inFlight <= DOUBTFUL_INFLATION * reading.useful + 1
      cut = trial.belowKnee ? Math.min(CUT * reading.useful, 0.6 * inFlight) : inFlight / 2
    }
    trial.cut = clamp(Math.max(1, Math.floor(cut + 0.25)), bounds)
    if (trial.cut > 0.85 * inFlight) this.#callOff(trial, nowMs)
    else this.#enter('drain', nowMs)
  }

  #conclude(trial: Trial, reading: Reading, nowMs: number): void {
    const verdict = trial.question === 'latency' ? judgeLatency(reading) : judgeRejections(reading)
    const repeated = verdict === this.#lastVerdict
    this.#lastVerdict = verdict
    this.#sampleScale = verdict === 'unclear' ? Math.min(8, 2 * this.#sampleScale) : 1
    let lesson: Lesson = 'nothing'
    if (trial.question === 'rejections') {
      if (verdict === 'helped')
        this.#ceiling = new Ceiling(Math.max(trial.cut, Math.floor(trial.inFlightBefore)), trial.cut)
      else {
        this.#nextRejectionTrialMs =
          nowMs + (verdict === 'unclear' ? FIRST_REST : LONGEST_REST) * (nowMs - trial.startedMs)
        if (verdict === 'no-effect') {
          this.#ceiling = undefined
          lesson = 'faulty'
        }
      }
    } else if (verdict === 'no-effect') {
      lesson = 'slower'
      this.#floor = GAIN * trial.inFlightBefore
      this.#limit = trial.first || repeated ? Infinity : this.#floor
    } else if (verdict === 'stalled') this.#limit = this.#floor = Math.max(MIN_LIMIT, trial.cut / 2)
    else {
      if (trial.belowKnee) lesson = 'unqueued'
      if (verdict === 'helped') this.#floor = trial.belowKnee ? trial.cut : trial.cut / 2
      else this.#floor = trial.belowKnee ? trial.cut : trial.inFlightBefore
      if (verdict === 'helped' && !trial.belowKnee) this.#limit = trial.cut
    }
    this.#enter('learn', nowMs, lesson)
  }

  #finish(reading: Reading, trial: Trial, nowMs: number): void {
    if (this.#limit < Infinity) this.#track(reading)
    const settled = trial.belowKnee && Math.abs(Math.log(this.#limit / this.#triedLimit)) < 0.25
    this.#rest = settled ? Math.min(LONGEST_REST, 2 * this.#rest) : FIRST_REST
    this.#nextTrialMs = nowMs + this.#rest * (nowMs - trial.startedMs)
    this.#triedLimit = this.#limit
    this.#endedMs = nowMs
    this.#trial = undefined
    this.#enter('watch', nowMs)
  }

  #callOff(trial: Trial, nowMs: number): void {
    if (trial.first) this.#limit = Infinity
    this.#nextTrialMs = nowMs + FIRST_REST * (nowMs - trial.startedMs)
    this.#endedMs = nowMs
    this.#trial = undefined
    this.#enter('watch', nowMs)
  }

  #enter(phase: Phase, nowMs: number, lesson: Lesson = 'nothing'): void {
    this.plan = { ...this.plan, step: this.plan.step + 1, phase, lesson }
    this.#stepStartedMs = nowMs
  }
}

export function clamp(slots: number, { min, max }: Bounds): number {
  return Math.min(max, Math.max(min, slots))
}
