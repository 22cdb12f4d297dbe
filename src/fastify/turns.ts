import { Accepts } from './accepts.ts'

/** Short beside any handler that could overload the loop, and long enough for dozens of cheap ones. */
const MIN_SLICE_MS = 1

/** Gives handlers a slice of each turn of the event loop, so that between them it reads the requests that have come. */
export class Turns {
  readonly accepts = new Accepts()
  readonly #waiting: (() => void)[] = []
  #sliceEndsMs = 0

  /** Runs `step` at once if this turn's slice has time left, and otherwise in the next slice. */
  run(step: () => void): void {
    const nowMs = performance.now()
    if (nowMs < this.#sliceEndsMs) step()
    else if (this.#waiting.push(step) === 1) this.accepts.defer(() => this.#beginSlice(nowMs))
  }

  #beginSlice(askedMs: number): void {
    // As long as the rest of the turn was, so that other work in the process cannot crowd the handlers out.
    const nowMs = performance.now()
    this.#sliceEndsMs = nowMs + Math.max(MIN_SLICE_MS, nowMs - askedMs)
    for (const step of this.#waiting.splice(0)) step()
  }
}
