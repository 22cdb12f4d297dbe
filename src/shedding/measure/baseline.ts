import { smoothing } from '../average.ts'
import { BASELINE, LIMIT } from '../tuning.ts'
import type { Sample } from './sample.ts'

/** Keeps a route that is answered at once from dividing by zero. */
const MIN_MS = 0.1

/** A route's latency when nothing queues. */
export class Baseline {
  /** 0 until it is known. */
  meanMs = 0
  /** The variance of latency divided by the squared mean. */
  spread = 0.25
  /** How many calls it rests on. */
  weight = 0
  /** False while it is a guess from calls that met a queue. */
  trusted = false
  #learnedAtMs = 0

  get known(): boolean {
    return this.meanMs > 0
  }

  /** Takes calls that may have met a queue, so it is quick to fall and slow to rise. */
  observe(sample: Sample, meanMs: number, nowMs: number): void {
    const share = smoothing(nowMs - this.#learnedAtMs, BASELINE.memoryMs)
    this.weight *= 1 - share
    const chance = 1 + 2 * Math.sqrt(this.spread * (1 / sample.answered + 1 / Math.max(1, this.weight)))
    if (this.known && meanMs > chance * this.meanMs) {
      this.meanMs += share * Math.min(this.meanMs, meanMs - this.meanMs)
      this.#learnedAtMs = nowMs
      return
    }
    if (meanMs * chance * LIMIT.agreement < this.meanMs) this.weight = 0
    this.blend(sample, meanMs, nowMs)
  }

  /** Takes calls that met no queue. */
  blend({ answered, answeredMs, squaredMs }: Sample, meanMs: number, nowMs: number): void {
    if (!this.trusted) this.weight = 0
    this.trusted = true
    this.weight += answered
    this.meanMs += (answered / this.weight) * (Math.max(MIN_MS, meanMs) - this.meanMs)
    this.#learnedAtMs = nowMs
    if (answered < 2 || answeredMs === 0) return
    const spread = (((squaredMs * answered) / answeredMs ** 2 - 1) * answered) / (answered - 1)
    this.spread += (answered / (this.weight + BASELINE.batchCalls)) * (spread - this.spread)
  }

  guess(meanMs: number): void {
    this.meanMs = this.known
      ? this.meanMs + (meanMs < this.meanMs ? 0.5 : 0.2) * (meanMs - this.meanMs)
      : Math.max(MIN_MS, meanMs)
  }
}
