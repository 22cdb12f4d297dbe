import { LRUCache } from 'lru-cache'
import type { Clock, Random } from '../clock.ts'

/** With rounding up to whole seconds, a lone caller waits at most 2 s longer than it must. */
const LONE_SPREAD_MS = 1000
const MAX_SPREAD_MS = 30_000
/** Each further caller widens the spread by this much, so a crowd returns at about ten a second until the maximum. */
const SPREAD_PER_CALLER_MS = 100
const FULL_CROWD = 1 + (MAX_SPREAD_MS - LONE_SPREAD_MS) / SPREAD_PER_CALLER_MS
/** Callers whose waits end within the same span of this length are one crowd. */
const CROWD_SPAN_MS = 5000
const MAX_CROWDS = 256

/** Turns a true wait into a Retry-After: never earlier, and spread so that callers do not return together. */
export class RetryAfter {
  readonly #crowds = new LRUCache<number, Set<string>>({ max: MAX_CROWDS, memoMethod: (): Set<string> => new Set() })
  /** A flood's callers are all due back together. */
  #latest: { readonly span: number; readonly crowd: Set<string> } | undefined
  readonly #clock: Clock
  readonly #random: Random

  constructor(clock: Clock, random: Random) {
    this.#clock = clock
    this.#random = random
  }

  /** `jitterMs` is the policy's fixed spread, if it has one. */
  seconds(callerId: string, waitMs: number, jitterMs: number | undefined): number {
    const spreadMs = jitterMs ?? LONE_SPREAD_MS + (this.#joinCrowd(callerId, waitMs) - 1) * SPREAD_PER_CALLER_MS
    // Rounding the wait first makes every second of the spread equally likely.
    const extraSeconds = Math.floor(this.#random() * (Math.floor(spreadMs / 1000) + 1))
    return Math.max(1, Math.ceil(waitMs / 1000)) + extraSeconds
  }

  /** Returns how many distinct callers are due back at about the same time. */
  #joinCrowd(callerId: string, waitMs: number): number {
    const span = Math.floor((this.#clock.nowMs() + waitMs) / CROWD_SPAN_MS)
    if (this.#latest?.span !== span) this.#latest = { span, crowd: this.#crowds.memo(span) }
    const { crowd } = this.#latest
    if (crowd.size < FULL_CROWD) crowd.add(callerId)
    return crowd.size
  }
}
