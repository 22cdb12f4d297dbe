/** Enough to warm the processor's caches, and few enough that the requests are still in them. */
const MAX_BATCH = 64

/**
 * Holds one step of many requests, and then takes those steps together. Parsing many, then deciding many, then sending
 * many keeps each step's code in the processor's caches, which costs markedly less than alternating.
 */
export class Batcher<Input extends unknown[]> {
  readonly #step: (...input: Input) => void
  readonly #schedule: (flush: () => void) => unknown
  #waiting: Input[] = []

  /** By default a batch holds what one turn of the event loop has read. */
  constructor(step: (...input: Input) => void, schedule: (flush: () => void) => unknown = setImmediate) {
    this.#step = step
    this.#schedule = schedule
  }

  readonly add = (...input: Input): void => {
    const count = this.#waiting.push(input)
    if (count === 1) this.#schedule(this.flush)
    else if (count === MAX_BATCH) this.flush()
  }

  /** Takes the waiting steps now, so that they keep their order with another event. */
  readonly flush = (): void => {
    const batch = this.#waiting
    this.#waiting = []
    for (const input of batch) this.#step(...input)
  }
}
