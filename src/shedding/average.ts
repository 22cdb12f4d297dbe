/** How far an exponential moving average over `windowMs` moves towards a new value in `elapsedMs`. */
export function smoothing(elapsedMs: number, windowMs: number): number {
  return 1 - Math.exp(-elapsedMs / windowMs)
}

/** A moving average of how much is added per millisecond. */
export class Rate {
  perMs = 0
  #pending = 0

  add(amount: number): void {
    this.#pending += amount
  }

  /** A `weight` of 0 throws the interval away. */
  close(elapsedMs: number, weight: number): void {
    this.perMs += weight * (this.#pending / elapsedMs - this.perMs)
    this.#pending = 0
  }
}
