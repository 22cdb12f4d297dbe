/** The part by which the ceiling is raised. It doubles with each raise that meets no 503. */
const FIRST_RAISE = 0.03
const MAX_RAISE = 0.5
/** After a raise meets 503s, this many quiet windows pass before the next, so that few requests pay for asking. */
const REST_WINDOWS = 8

/** The most that an upstream takes when it refuses its excess with 503 instead of queueing it. */
export class Ceiling {
  slots: number
  /** A level that a trial showed to be free of 503s. Going lower takes another trial. */
  readonly #proven: number
  #beforeRaise: number
  #raises = 0
  #resting = 0

  constructor(slots: number, proven: number) {
    this.slots = slots
    this.#beforeRaise = slots
    this.#proven = proven
  }

  /** Call it for a window that had 503s. Returns false when it cannot go lower. */
  lower(): boolean {
    if (this.slots <= this.#proven) return false
    const next = this.#beforeRaise < this.slots ? this.#beforeRaise : Math.floor(this.slots * (1 - FIRST_RAISE))
    this.slots = this.#beforeRaise = Math.max(this.#proven, next)
    this.#raises = 0
    this.#resting = REST_WINDOWS
    return true
  }

  /** Call it for a window that had none although the ceiling held requests back. */
  raise(): void {
    if (this.#resting-- > 0) return
    this.#beforeRaise = this.slots
    this.slots = Math.ceil(this.slots * (1 + Math.min(MAX_RAISE, FIRST_RAISE * 2 ** this.#raises++)))
  }
}
