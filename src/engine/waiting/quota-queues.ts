import type { Clock } from '../../clock.ts'
import type { Balance, Charge } from '../../quota/store.ts'
import { QuotaQueue, type Waiter } from './quota-queue.ts'

/** How soon the end of a request on another gateway is noticed. */
export const POLL_MS = 25
/** Many queues poll less often, so that together they stay under this rate. */
const MAX_POLLS_PER_MS = 2
export const MAX_WAITING_PER_COUNTER = 1000
const MAX_WAITING = 10_000

/** Tiers that share a counter under different numbers wait apart, or the smaller would hold up the larger. */
function nameOf({ rule: { name, rate, concurrent, maxDelayMs }, owner, subject }: Charge): string {
  return JSON.stringify([name, rate?.amount, concurrent, maxDelayMs, owner, subject])
}

/** A gateway's queues, one for each counter that requests wait for. */
export class QuotaQueues {
  readonly #clock: Clock
  readonly #queues = new Map<string, QuotaQueue>()
  #waiting = 0
  #turns = 0

  constructor(clock: Clock) {
    this.#clock = clock
  }

  get waiting(): number {
    return this.#waiting
  }

  nextTurn(): number {
    return this.#turns++
  }

  /**
   * What the counters would say for which an earlier request waits, so that this one does not overtake it. Undefined
   * if there are none. `own` is the queue whose round it is in.
   */
  ahead(charges: readonly Charge[], turn = Infinity, own?: QuotaQueue): (Balance | undefined)[] | undefined {
    if (this.#waiting === 0) return undefined
    const balances = charges.map((charge): Balance | undefined => {
      const queue = charge.cost > 0 || charge.rule.concurrent ? this.find(charge) : undefined
      const isBehind = queue && queue !== own && (queue.waiters[0] as Waiter).turn < turn
      return isBehind ? queue.balanceFor(turn, charge.cost) : undefined
    })
    return balances.some(Boolean) ? balances : undefined
  }

  find(charge: Charge): QuotaQueue | undefined {
    const { maxDelayMs, settlement } = charge.rule
    return maxDelayMs > 0 || settlement?.limitsFailures ? this.#queues.get(nameOf(charge)) : undefined
  }

  /** Undefined when too many wait already. */
  join(charge: Charge, waiter: Waiter, balance: Balance): QuotaQueue | undefined {
    const queue = this.find(charge) ?? new QuotaQueue(charge.rule, balance, this.#clock, this.#pollMs)
    if (this.#waiting >= MAX_WAITING || queue.waiters.length >= MAX_WAITING_PER_COUNTER) return undefined
    this.#waiting++
    this.#queues.set(nameOf(charge), queue)
    queue.join(waiter, balance)
    return queue
  }

  leave(charge: Charge, waiter: Waiter, room: number | undefined): void {
    const queue = this.find(charge) as QuotaQueue
    this.#waiting--
    queue.leave(waiter, room)
    if (queue.waiters.length === 0) this.#queues.delete(nameOf(charge))
  }

  /** A request with these charges was answered or has ended. */
  wake(charges: readonly Charge[]): void {
    if (this.#waiting > 0) for (const charge of charges) this.find(charge)?.wake()
  }

  readonly #pollMs = (): number => Math.max(POLL_MS, this.#queues.size / MAX_POLLS_PER_MS)
}
