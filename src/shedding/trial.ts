import { type Bounds, clamp, type Phase, type Reading, unloadedMs, varianceLog } from './plan.ts'
import { judgeLatency, judgeRejections, type Verdict } from './verdict.ts'

/** Past this inflation of latency the baseline itself is in doubt, so a trial does not aim by it and only halves. */
export const DOUBTFUL_INFLATION = 2.2
const REJECTION_CUT = 0.75
/** Enough 503s before a cut that their absence during it means something. */
const REJECTIONS_SAMPLED = 12
/** Rarer 503s are not worth a cut. */
const LEAST_REJECTED_SHARE = 0.03

export interface TrialDesign {
  readonly question: 'latency' | 'rejections'
  /** The part of useful concurrency to cut to. */
  readonly depth: number
  /** Multiplies the size of the samples. */
  readonly effort: number
}

/** One experiment: cut the limit, and see whether latency, or the share of 503s, falls. */
export class Trial {
  readonly design: TrialDesign
  cut = Infinity
  cutAtMs = 0
  inFlightBefore = 0
  /** Whether the cut is below useful concurrency, where nothing queues. */
  belowKnee = false
  #sentBefore = 0

  constructor(design: TrialDesign) {
    this.design = design
  }

  /** The phase that should follow this reading. `watch` calls the trial off. */
  next(phase: Phase, reading: Reading, phaseMs: number, bounds: Bounds, nowMs: number): Phase {
    switch (phase) {
      case 'before':
        if (!this.#sampled(reading, phaseMs)) return phase
        if (this.design.question === 'rejections' && reading.stepRejected < REJECTIONS_SAMPLED) {
          return reading.stepSent < REJECTIONS_SAMPLED / LEAST_REJECTED_SHARE ? phase : 'watch'
        }
        this.#chooseCut(reading, bounds, nowMs)
        // The policy's minimum may leave too small a cut to show anything.
        return this.cut > 0.85 * this.inFlightBefore ? 'watch' : 'drain'
      case 'drain':
        // Borrowing can keep a fleet above a small cut for good, so one turnover of the slots also ends the wait.
        return reading.inFlight <= 1.1 * this.cut + 1 || reading.stepSent >= this.inFlightBefore ? 'during' : phase
      case 'during':
        if (!this.#sampled(reading, phaseMs)) return phase
        if (this.#awaitsRejections(reading)) return phase
        this.belowKnee &&= reading.stepMeanInFlight <= Math.max(1, 0.9 * reading.useful)
        return 'compare'
      case 'compare':
        return reading.trialPending > 0 ? phase : 'learn'
      default:
        return 'watch'
    }
  }

  verdict(reading: Reading): Verdict {
    return this.design.question === 'latency' ? judgeLatency(reading, this.belowKnee) : judgeRejections(reading)
  }

  /** Enough calls to tell a fall of a third from chance, and as much work, so that fast calls cannot fill the sample. */
  #sampled(reading: Reading, phaseMs: number): boolean {
    const samples = this.design.effort * (16 + 50 * Math.min(2, varianceLog(reading)))
    const latencyMs = unloadedMs(reading)
    return reading.stepSent >= samples && reading.stepWorkMs >= 0.9 * samples * latencyMs && phaseMs >= latencyMs / 2
  }

  /** A few 503s during the cut settle the question early. Their absence takes as many calls as came before. */
  #awaitsRejections({ stepRejected, stepSent }: Reading): boolean {
    return this.design.question === 'rejections' && stepSent < this.#sentBefore && stepRejected < REJECTIONS_SAMPLED / 2
  }

  #chooseCut({ stepMeanInFlight, stepSent, useful }: Reading, bounds: Bounds, nowMs: number): void {
    const inFlight = Math.max(1, stepMeanInFlight)
    let cut = REJECTION_CUT * inFlight
    if (this.design.question === 'latency') {
      this.belowKnee = inFlight <= DOUBTFUL_INFLATION * useful + 1
      cut = this.belowKnee ? Math.min(this.design.depth * useful, 0.6 * inFlight) : inFlight / 2
    }
    this.cut = clamp(Math.floor(cut + 0.25), bounds)
    this.cutAtMs = nowMs
    this.inFlightBefore = inFlight
    this.#sentBefore = stepSent
  }
}
