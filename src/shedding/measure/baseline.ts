import { clamp, smoothing } from '../average.ts'
import { BASELINE, CALLS, LIMIT } from '../tuning.ts'
import { type Answers, spreadOf } from './sample.ts'

/** Keeps a route that is answered at once from dividing by zero. */
const MIN_MS = 0.1

/** Whether latency varies as widely as behind a cache, whose hits may pass any queue. */
export function mayBeCached({ spread }: { readonly spread: number }): boolean {
  return spread >= BASELINE.cachedSpread
}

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

  /** Whether it rests on enough calls that they cannot all have been cache hits by chance. */
  get firm(): boolean {
    return this.weight >= BASELINE.firmCalls
  }

  /** Of one call's latency, in square milliseconds. */
  get variance(): number {
    return this.spread * this.meanMs ** 2
  }

  /** The standard error of its mean. */
  get errorMs(): number {
    return Math.sqrt(this.variance / Math.max(1, this.weight))
  }

  /** With a wide spread, as behind a cache, most calls in flight are the slow ones, far past the mean with no queue. */
  get lateMs(): number {
    return Math.max(CALLS.minLateMs, CALLS.lateLatencies * this.meanMs * Math.max(1, this.spread - 1))
  }

  /** The largest share of calls that can take this long with no queue, by Cantelli's inequality. */
  shareAbove(latencyMs: number): number {
    return this.variance / (this.variance + (latencyMs - this.meanMs) ** 2)
  }

  /** Takes calls that may have met a queue, so they count as no slower than chance explains, and in trouble only if fast. */
  observe(sample: Answers, meanMs: number, undisturbed: boolean, nowMs: number): void {
    const error = 2 * Math.sqrt(this.spread / sample.answered)
    const clearlyFaster = meanMs * (LIMIT.inflated + error) < this.meanMs
    if (!undisturbed && !clearlyFaster) return
    this.weight = Math.max(
      BASELINE.batchCalls,
      this.weight * (1 - smoothing(nowMs - this.#learnedAtMs, BASELINE.memoryMs)),
    )
    // A few calls can miss a long tail altogether. It shows as a wide spread, whereas a queue delays all calls alike.
    const newTail = !this.firm && spreadOf(sample) > BASELINE.tailSpread
    const spread = this.spread + BASELINE.batchCalls / this.weight
    const chance = 1 + 3 * Math.sqrt(spread * (1 / sample.answered + 1 / this.weight))
    // In trouble only the quick batches are taken, and some of those were lucky.
    const takenMs = undisturbed ? meanMs : (1 + error) * meanMs
    this.blend(sample, newTail ? takenMs : Math.min(takenMs, chance * this.meanMs), nowMs)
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

  /** Replaces a guess that was too low. */
  restart(meanMs: number, spread: number, nowMs: number): void {
    this.meanMs = Math.max(this.meanMs, meanMs, MIN_MS)
    this.#widen(spread)
    this.weight = BASELINE.batchCalls
    this.#learnedAtMs = nowMs
  }

  /** Takes calls that may have met a queue. */
  guess(sample: Answers, meanMs: number): void {
    // A queue delays all alike, so a long tail among its first calls is its own. Later ones may span a slowdown.
    if (!this.known && spreadOf(sample) > BASELINE.tailSpread) this.#widen(spreadOf(sample))
    this.weight ||= 1
    this.meanMs = Math.max(MIN_MS, this.known ? (this.meanMs + meanMs) / 2 : meanMs)
  }

  #widen(spread: number): void {
    this.spread = clamp(spread, this.spread, BASELINE.maxSpread)
  }
}
