import { type Reading, suspectAbove } from './plan.ts'

/**
 * The latency inflation that each class puts up with, by rank. All gateways see the same inflation, so lower classes
 * give way to higher ones on other gateways without a word between them.
 */
const GAINS = [8, 4, 2, 1.4]
/** The part of its last share that each class keeps whatever the latency, in case the upstream is only slow. */
const KEPT = [1, 1, 0.5, 0.25]
const MEMORY_MS = 60_000

/**
 * The limit of a gateway that has lost touch with its fleet. It runs no trials: it would take the other gateways'
 * queue for the upstream's own latency, and raise its limit without end.
 */
export class Isolation {
  #share: number
  readonly #margin: number
  #changedMs: number

  constructor(lastShare: number, gateways: number, nowMs: number) {
    this.#share = lastShare
    this.#margin = 2 + 6 / gateways
    this.#changedMs = nowMs
  }

  ceilings(reading: Reading, unanswered: boolean, boundMs: number, nowMs: number): number[] {
    if (this.#share === Infinity && reading.inFlight > suspectAbove(reading, this.#margin)) {
      this.#share = 3 * reading.peakUseful + this.#margin
      this.#changedMs = nowMs
    } else if (unanswered && nowMs - this.#changedMs > 2000) {
      this.#share /= 2
      this.#changedMs = nowMs
    } else if (nowMs - Math.max(boundMs, this.#changedMs) > MEMORY_MS) this.#share = Infinity
    return GAINS.map((gain, rank): number =>
      Math.max(this.#share * (KEPT[rank] ?? 0), gain * reading.useful + gain / 2),
    )
  }
}
