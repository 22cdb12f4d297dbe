/** The part by which the cap moves. It doubles with each raise that meets no failure. */
const STEP = 0.03
/** After failures, this many quiet windows pass before a raise, so that few requests pay for asking. */
const REST_WINDOWS = 12

/** The most that a service takes without failing calls, where that is less than its latency would allow. */
export class RejectionCap {
  slots: number
  #raises = 0
  #resting = 0

  readonly #firstSlots: number

  constructor(slots: number) {
    this.slots = this.#firstSlots = Math.max(1, Math.floor(slots))
  }

  /** Call it for a window that had 503s. Returns false once it has halved: they may not be caused by load. */
  lower(inFlight: number): boolean {
    this.slots = Math.max(1, Math.min(Math.ceil(inFlight), Math.floor(this.slots * (1 - STEP))))
    this.#raises = 0
    this.#resting = REST_WINDOWS
    return this.slots > this.#firstSlots / 2
  }

  /** Call it for a window that had none although the cap held requests back. */
  raise(): void {
    if (this.#resting-- > 0) return
    this.#raises = Math.min(5, this.#raises + 1)
    this.slots = Math.ceil(this.slots * (1 + STEP * 2 ** (this.#raises - 1)))
  }
}
