import type { EventEmitter } from 'node:events'

/** Short beside any handler that could overload the loop, and long enough for dozens of cheap ones. */
const SLICE_MS = 1
/** Accepting takes about a tenth of a millisecond, so a flood of connections leaves most of the time to handlers. */
const MAX_ACCEPTS_IN_A_ROW = 16

/**
 * Starts handlers a few at a time, between turns of the event loop. A handler that ran as soon as its request was read
 * would leave the other requests in the kernel, where neither their class nor their wait can be seen.
 */
export class HandlerQueue {
  /** Undefined until this turn's first handler is due. */
  #sliceEndsMs: number | undefined
  #accepted = false
  #acceptsInARow = 0

  constructor(server: EventEmitter) {
    server.on('connection', (): void => {
      this.#accepted = true
    })
  }

  /** Each has an immediate of its own, so that the work in its promises counts against the slice too. */
  add(start: () => void): void {
    setImmediate(this.#startOrWait, start)
  }

  readonly #startOrWait = (start: () => void): void => {
    const nowMs = performance.now()
    this.#sliceEndsMs ??= this.#beginSlice(nowMs)
    if (nowMs < this.#sliceEndsMs) start()
    else this.add(start)
  }

  /** Node accepts one connection a turn, so a turn that did is left empty, in case more are waiting. */
  #beginSlice(nowMs: number): number {
    this.#acceptsInARow = this.#accepted && this.#acceptsInARow < MAX_ACCEPTS_IN_A_ROW ? this.#acceptsInARow + 1 : 0
    this.#accepted = false
    setImmediate((): void => {
      this.#sliceEndsMs = undefined
    })
    return this.#acceptsInARow > 0 ? nowMs : nowMs + SLICE_MS
  }
}
