import { smoothing } from './average.ts'
import { type Reading, windowMs } from './plan.ts'

/** How hard demand has been pressing on the limit. */
export class Pressure {
  /** When the limit last held a request back. */
  boundMs: number
  refusedMs = -Infinity
  /** Whether the excess is a standing one and not a burst. Only then does throughput show the upstream's capacity. */
  standing = false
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
  }
}
