/** Short beside any handler that could overload the loop, and long enough for dozens of cheap ones. */
const MIN_SLICE_MS = 1
/** Accepting takes about a tenth of a millisecond, so a flood of connections leaves most of the time to handlers. */
const MAX_ACCEPTS_IN_A_ROW = 16

/** Gives handlers a slice of each turn of the event loop, so that between them it reads the requests that have come. */
export class Turns {
  readonly #waiting: (() => void)[] = []
  #sliceEndsMs = 0
  #accepted = false

  readonly noteConnection = (): void => {
    this.#accepted = true
  }

  /** Runs `step` at once if this turn's slice has time left, and otherwise in the next slice. */
  run(step: () => void): void {
    const nowMs = performance.now()
    if (nowMs < this.#sliceEndsMs) step()
    else if (this.#waiting.push(step) === 1) setImmediate(this.#beginSlice, nowMs, 0)
  }

  readonly #beginSlice = (askedMs: number, accepts: number): void => {
    const accepted = this.#accepted
    this.#accepted = false
    // Node accepts one connection a turn, so a turn that did is left empty, in case more are waiting.
    if (accepted && accepts < MAX_ACCEPTS_IN_A_ROW) {
      setImmediate(this.#beginSlice, askedMs, accepts + 1)
      return
    }
    // As long as the rest of the turn was, so that other work in the process cannot crowd the handlers out.
    const nowMs = performance.now()
    this.#sliceEndsMs = nowMs + Math.max(MIN_SLICE_MS, nowMs - askedMs)
    for (const step of this.#waiting.splice(0)) step()
  }
}
