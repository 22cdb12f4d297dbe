import { Rate } from '../average.ts'

/** The queue that the service would have if every request had been forwarded. It keeps the work of lost requests. */
export class Backlog {
  #workMs = 0
  readonly #admittedMs = new Rate()

  /** How long a request would wait in it. */
  get waitMs(): number {
    return this.#workMs / this.#admittedMs.perMs
  }

  countArrived(workMs: number): void {
    this.#workMs += workMs
  }

  countAdmitted(workMs: number): void {
    this.#workMs = Math.max(0, this.#workMs - workMs)
    this.#admittedMs.add(workMs)
  }

  /** `calm` says that no request waits, and none has been lost lately. */
  closeTick(calm: boolean, elapsedMs: number, memoryMs: number): void {
    this.#admittedMs.close(elapsedMs, memoryMs)
    if (calm) this.#workMs = 0
  }
}
