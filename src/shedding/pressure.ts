import { smoothing } from './average.ts'
import { type Reading, windowMs } from './plan.ts'

/** Closed-loop clients can keep a queue standing without a single refusal. */
const LASTING_WINDOWS = 8

/** How hard demand has been pressing on the limit. */
export class Pressure {
  /** When the limit last held a request back. */
  boundMs: number
  refusedMs = -Infinity
  /** Whether the excess is a standing one and not a burst. Only then does throughput show the upstream's capacity. */
  standing = false
  /** Whether it is also beyond doubt, so that a trial's cost falls on requests that would be shed anyway. */
  lasting = false
  #easedMs = 0
  #boundShare = 0
  #updatedMs: number

  constructor(nowMs: number) {
    this.boundMs = this.#updatedMs = nowMs
  }

  update(reading: Reading, nowMs: number): void {
    const window = windowMs(reading)
    if (reading.bound > 0) this.boundMs = nowMs
    if (reading.refused > 0) this.refusedMs = nowMs
    this.#boundShare += smoothing(nowMs - this.#updatedMs, window) * (Math.min(1, reading.bound) - this.#boundShare)
    this.#updatedMs = nowMs
    this.standing = this.#boundShare > 0.8 || (this.#boundShare > 0.3 && nowMs - this.refusedMs < window)
    if (!this.standing) this.#easedMs = nowMs
    this.lasting =
      this.standing && (nowMs - this.refusedMs < window || nowMs - this.#easedMs > LASTING_WINDOWS * window)
  }
}
