import { smoothing } from '../average.ts'
import { BASELINE, LIMIT } from '../tuning.ts'
import type { Answers, Sample } from './sample.ts'

/** Keeps a route that is answered at once from dividing by zero. */
const MIN_MS = 0.1

/** A route's latency when nothing queues. */
export class Baseline {
  /** 0 until it is known. */
  meanMs = 0
  /** The variance of latency divided by the squared mean. */
  spread: number = BASELINE.firstSpread
  /** How many calls it rests on. A guess from calls that met a queue counts as one. */
  weight = 0
  #learnedAtMs = 0

  get known(): boolean {
    return this.meanMs > 0
  }

  get trusted(): boolean {
    return this.weight >= BASELINE.batchCalls / 2
  }

  /** The error of the mean that chance alone would cause. */
  get errorMs(): number {
    return this.meanMs * Math.sqrt(this.spread / this.weight)
  }

  /** A queue narrows the spread, so calls that may have met one can only show that it is wider. */
  widen({ answered, answeredMs, squaredMs }: Answers): void {
    const spread = Math.min(BASELINE.maxSpread, (answered * squaredMs) / answeredMs ** 2 - 1)
    if (spread > this.spread) this.spread += (answered / (answered + 4 * BASELINE.batchCalls)) * (spread - this.spread)
  }

  /** Takes calls that may have met a queue, so they count as no slower than chance explains, and in trouble only if fast. */
  observe(sample: Sample, meanMs: number, calm: boolean, nowMs: number): void {
    const clearlyFaster = meanMs * (LIMIT.inflated + 2 * Math.sqrt(this.spread / sample.answered)) < this.meanMs
    if (!calm && !clearlyFaster) return
    this.weight = Math.max(
      BASELINE.batchCalls,
      this.weight * (1 - smoothing(nowMs - this.#learnedAtMs, BASELINE.memoryMs)),
    )
    // A few calls can miss a long tail altogether.
    const spread = this.spread + BASELINE.batchCalls / this.weight
    const chance = 1 + 3 * Math.sqrt(spread * (1 / sample.answered + 1 / this.weight))
    if (2 * chance * meanMs < this.meanMs) this.weight = 0
    this.blend(sample, Math.min(meanMs, chance * this.meanMs), nowMs)
  }

  /** Takes calls that met no queue. */
  blend({ answered, answeredMs, squaredMs }: Answers, meanMs: number, nowMs: number): void {
    this.weight += answered
    this.meanMs += (answered / this.weight) * (Math.max(MIN_MS, meanMs) - this.meanMs)
    this.#learnedAtMs = nowMs
    if (answered < 2 || answeredMs === 0) return
    // Over the baseline's own square where that is less: a sample's mean rises with its tail, which would hide it.
    const variance = (squaredMs - answeredMs ** 2 / answered) / (answered - 1)
    const spread = Math.min(BASELINE.maxSpread, variance / Math.max(this.meanMs, answeredMs / answered / 2) ** 2)
    this.spread += (answered / (this.weight + BASELINE.batchCalls)) * (spread - this.spread)
  }

  /** Takes calls that seemed to queue, and did not. */
  correct(answers: Answers | undefined, nowMs: number): void {
    if (answers?.answered) this.blend(answers, answers.answeredMs / answers.answered, nowMs)
  }

  guess(meanMs: number): void {
    this.weight ||= 1
    this.meanMs = Math.max(MIN_MS, this.known ? (this.meanMs + meanMs) / 2 : meanMs)
  }
}
