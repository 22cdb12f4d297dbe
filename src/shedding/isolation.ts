import { type Bounds, clamp, MEMORY_MS, type Reading, suspectAbove } from './plan.ts'
import { isStalled, STALL_REST_MS } from './verdict.ts'

/** By rank. */
const CLASSES = [
  { gain: 8, kept: 1 },
  { gain: 4, kept: 1 },
  { gain: 2, kept: 0.5 },
  { gain: 1.4, kept: 0.25 },
]

/**
 * The limit of a gateway that has lost touch with its fleet. It runs no trials: it would take the other gateways'
 * queue for the upstream's own latency, and raise its limit without end.
 *
 * Each class puts up with latency inflated by its `gain`. All gateways see the same inflation, so lower classes give
 * way to higher ones elsewhere without a word between them. In case the upstream is only slow, each class has `kept`
 * of the last share whatever the latency.
 */
export class Isolation {
  share: number
  readonly #gateways: number
  readonly #lastShare: number
  /** Whether nothing but the policy's maximum limits the upstream. */
  #open: boolean
  #changedMs: number

  constructor(lastShare: number, open: boolean, gateways: number, nowMs: number) {
    this.share = this.#lastShare = lastShare
    this.#open = open
    this.#gateways = gateways
    this.#changedMs = nowMs
  }

  /** `boundMs` is when the limit last held a request back. */
  ceilings(reading: Reading, { min, max }: Bounds, boundMs: number, nowMs: number): number[] {
    if (this.#open) {
      if (reading.inFlight > suspectAbove(reading, this.#gateways))
        this.#change(Math.min(this.share, suspectAbove({ ...reading, young: 0 }, this.#gateways)), false, nowMs)
    } else if (isStalled(reading) && nowMs - this.#changedMs > STALL_REST_MS) this.#change(this.share / 2, false, nowMs)
    else if (nowMs - Math.max(boundMs, this.#changedMs) > MEMORY_MS)
      this.#change(Math.max(this.#lastShare, max / this.#gateways), true, nowMs)

    const bounds = { min: min / this.#gateways, max: Math.max(max / this.#gateways, Math.min(max, this.share)) }
    return CLASSES.map(({ gain, kept }): number =>
      clamp(Math.max(kept * this.share, gain * (reading.useful + 0.5)), bounds),
    )
  }

  #change(share: number, open: boolean, nowMs: number): void {
    this.share = share
    this.#open = open
    this.#changedMs = nowMs
  }
}
