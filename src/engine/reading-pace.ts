import type { Clock, Timer } from '../clock.ts'

/** A plain body this small takes about as long to read as a few requests take to forward, so it never waits. */
export const SMALL_BODY_BYTES = 4096
/** Reading that may be done at once after a quiet spell. */
const BURST_MS = 10
/** Small bodies run up a debt without waiting, and it must not outlast them for long. */
const MAX_REST_MS = 5000

/**
 * Keeps the reading of bodies to half of the event loop's time. A request has no class until its body has been read,
 * and costs nothing if it is then refused, so neither shedding nor a quota would stop a flood of intricate bodies.
 */
export class ReadingPace {
  readonly #clock: Clock
  /** By the leading zeros of their sizes. The smallest go first. */
  readonly #waiting = Array.from({ length: 33 }, (): Set<() => void> => new Set())
  #restedAtMs = -Infinity
  #timer: Timer | undefined

  constructor(clock: Clock) {
    this.#clock = clock
  }

  /** Calls `read` now, or when the loop has had as long for other work as earlier reading took. */
  inTurn(bytes: number, read: () => void): Timer | undefined {
    if (bytes <= SMALL_BODY_BYTES || this.#restMs() <= 0) {
      read()
      return undefined
    }
    const group = this.#waiting[Math.clz32(bytes)] as Set<() => void>
    group.add(read)
    this.#timer ??= this.#clock.after(this.#restMs(), this.#serve)
    return { cancel: (): void => void group.delete(read) }
  }

  /** Counts the time that `work` holds the loop. */
  readonly timed = <Result>(work: () => Result): Result => {
    const startMs = this.#clock.nowMs()
    try {
      return work()
    } finally {
      const endMs = this.#clock.nowMs()
      this.#restedAtMs = Math.min(Math.max(this.#restedAtMs, startMs) + 2 * (endMs - startMs), endMs + MAX_REST_MS)
    }
  }

  #restMs(): number {
    return this.#restedAtMs - BURST_MS - this.#clock.nowMs()
  }

  readonly #serve = (): void => {
    const group = this.#waiting.findLast(({ size }): boolean => size > 0)
    const [read] = group ?? []
    const restMs = this.#restMs()
    this.#timer = read && this.#clock.after(Math.max(0, restMs), this.#serve)
    if (!read || restMs > 0) return
    group?.delete(read)
    read()
  }
}
