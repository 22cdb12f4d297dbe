import type { Clock, Timer } from '../../clock.ts'
import type { Rule } from '../../policy/model.ts'
import type { Balance } from '../../quota/store.ts'

/** How soon a refund or a reset on another gateway is noticed, when the wait is otherwise known. */
const MAX_SLEEP_MS = 1000

export interface Waiter {
  /** Lower for a request that began to wait earlier. */
  readonly turn: number
  readonly cost: number
  /** Asks for the quota again. It must lead to `stay` or `leave`. */
  retry(): void
}

/** How long the charge must wait at least. Nobody knows when a request in flight will end, or how. */
export function knownWaitMs({ exceeded, awaitsAnswers, waitMs }: Balance): number {
  return exceeded === 'rate' && !awaitsAnswers ? waitMs : 0
}

/**
 * The requests that wait for room in one counter, in order of arrival. Only the first asks the store again, so a
 * crowd costs no more than one. While there is room, twice as many ask in each round as in the one before.
 */
export class QuotaQueue {
  readonly waiters: Waiter[] = []
  readonly #rule: Rule
  readonly #clock: Clock
  readonly #pollMs: () => number
  /** Of all waiters. */
  #cost = 0
  /** What the store last told the first waiter, and when that one may fit. */
  #balance: Balance
  #readyAtMs = 0
  readonly #asking = new Set<Waiter>()
  /** Since the last round began: how many have left, the room behind them, and whether one found none. */
  #left = 0
  #room = 0
  #isFull = false
  /** Room may have come during the round, too late for it. */
  #isWoken = false
  #timer: Timer | undefined
  #dueAtMs = Infinity

  constructor(rule: Rule, balance: Balance, clock: Clock, pollMs: () => number) {
    this.#rule = rule
    this.#balance = balance
    this.#clock = clock
    this.#pollMs = pollMs
  }

  /** The counter as it stands for a request behind all those with an earlier turn. */
  balanceFor(turn: number, cost: number): Balance {
    const balance = this.#balance
    const { rate, algorithm } = this.#rule
    if (!rate || knownWaitMs(balance) === 0) return balance
    let total = this.#cost + cost
    for (let index = this.waiters.length - 1; (this.waiters[index]?.turn ?? -1) >= turn; index--)
      total -= (this.waiters[index] as Waiter).cost
    const periods =
      algorithm === 'fixed-window'
        ? Math.ceil(total / rate.amount) - 1
        : (total - (this.waiters[0]?.cost ?? 0)) / rate.amount
    const waitMs = Math.max(0, this.#readyAtMs - this.#clock.nowMs()) + periods * rate.periodMs
    return { ...balance, remaining: 0, waitMs: Math.max(1, Math.floor(waitMs)) }
  }

  join(waiter: Waiter, balance: Balance): void {
    const index = this.waiters.findLastIndex(({ turn }): boolean => turn < waiter.turn) + 1
    this.waiters.splice(index, 0, waiter)
    this.#cost += waiter.cost
    if (index === 0) this.stay(waiter, balance)
  }

  /** It found no room. */
  stay(waiter: Waiter, balance: Balance): void {
    if (waiter === this.waiters[0]) {
      this.#balance = balance
      this.#readyAtMs = this.#clock.nowMs() + knownWaitMs(balance)
      this.#isFull = true
    }
    this.#asking.delete(waiter)
    this.#planRound()
  }

  /** `room` is what the counter has left, if the waiter was granted. */
  leave(waiter: Waiter, room = Infinity): void {
    const index = this.waiters.indexOf(waiter)
    this.waiters.splice(index, 1)
    this.#cost -= waiter.cost
    if (this.#asking.delete(waiter)) {
      this.#left++
      this.#room = room
    }
    if (index === 0) {
      this.#isFull = false
      this.#readyAtMs = 0
    }
    if (this.waiters.length === 0) this.#timer?.cancel()
    else this.#planRound()
  }

  /** A request that held this counter was answered, or has ended. */
  wake(): void {
    this.#isWoken = true
    this.#planRound()
  }

  #planRound(): void {
    if (this.#asking.size > 0) return
    const nowMs = this.#clock.nowMs()
    let delayMs = 0
    if (this.#isFull && !this.#isWoken)
      delayMs = knownWaitMs(this.#balance) > 0 ? Math.min(this.#readyAtMs - nowMs, MAX_SLEEP_MS) : this.#pollMs()
    if (nowMs + delayMs >= this.#dueAtMs) return
    this.#timer?.cancel()
    this.#dueAtMs = nowMs + delayMs
    this.#timer = this.#clock.after(Math.max(0, delayMs), (): void => this.#round())
  }

  #round(): void {
    const askers = this.waiters.slice(0, 1)
    let room = this.#isFull ? 0 : this.#room
    for (const waiter of this.waiters.slice(0, 2 * this.#left)) {
      room -= this.#rule.rate ? waiter.cost : 1
      if (room >= 0 && waiter !== askers[0]) askers.push(waiter)
    }
    this.#dueAtMs = Infinity
    this.#left = 0
    this.#isFull = false
    this.#isWoken = false
    for (const waiter of askers) this.#asking.add(waiter)
    for (const waiter of askers) if (this.#asking.has(waiter)) waiter.retry()
  }
}
