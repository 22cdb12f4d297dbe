import { REJECTION_CAP } from '../tuning.ts'

/** The most that a service takes without failing calls, where that is less than its latency would allow. */
export class RejectionCap {
  slots: number
  readonly #firstSlots: number
  #raises = 0
  #resting = 0

  constructor(slots: number) {
    this.slots = this.#firstSlots = Math.max(1, Math.floor(slots))
  }

  /** Call it for a window that had 503s. Returns false once it has halved: they may not be caused by load. */
  lower(inFlight: number): boolean {
    this.slots = Math.max(1, Math.min(Math.ceil(inFlight), Math.floor(this.slots * (1 - REJECTION_CAP.step))))
    this.#raises = 0
    this.#resting = REJECTION_CAP.restWindows
    return this.slots > this.#firstSlots / 2
  }

  /** Call it for a window that had none although the cap held requests back. */
  raise(): void {
    if (this.#resting-- > 0) return
    const step = REJECTION_CAP.step * 2 ** Math.min(REJECTION_CAP.doublings, this.#raises++)
    this.slots = Math.ceil(this.slots * (1 + step))
  }
}
