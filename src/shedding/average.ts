/** The weight that an exponential average with this memory gives to an interval. */
export function smoothing(elapsedMs: number, memoryMs: number): number {
  return 1 - Math.exp(-elapsedMs / memoryMs)
}

/** Events a millisecond, as an exponential average. */
export class Rate {
  perMs = 0
  #count = 0

  add(count: number): void {
    this.#count += count
  }

  /** Ends an interval. */
  close(elapsedMs: number, memoryMs: number): void {
    this.perMs += smoothing(elapsedMs, memoryMs) * (this.#count / elapsedMs - this.perMs)
    this.#count = 0
  }
}

export function sum<Item>(items: Iterable<Item>, measure: (item: Item) => number): number {
  let total = 0
  for (const item of items) total += measure(item)
  return total
}

export function clamp(value: number, min: number, max: number): number {
  return Math.min(max, Math.max(min, value))
}
