import type { Clock, Timer } from '../../clock.ts'
import type { Balance, Charge } from '../../quota/store.ts'
import { knownWaitMs, type QuotaQueue, type Waiter } from './quota-queue.ts'
import { POLL_MS, type QuotaQueues } from './quota-queues.ts'

/** In the order of a request's charges. */
export type Balances = readonly (Balance | undefined)[]

interface Request {
  readonly charges: readonly Charge[]
  readonly timeoutMs: number
}

export interface WaitOwner {
  /** Charges it again, and then calls `hold` or `end`. */
  retry(): void
  /** Its time is up. Call `end`. */
  expired(balances: Balances): void
}

/** The longest that the request may wait for all the counters that have no room for it. Zero if one refuses it now. */
export function patienceMs({ charges, timeoutMs }: Request, balances: Balances, waitedMs = 0): number {
  let leastMs = Infinity
  for (let index = 0; index < balances.length; index++) {
    const balance = balances[index]
    const { rule } = charges[index] as Charge
    if (!balance?.exceeded || rule.shadow) continue
    // A leaky bucket paces what it grants, so it refuses only what could not start within `maxDelay`.
    const isPaced = rule.algorithm === 'leaky-bucket' && balance.exceeded === 'rate'
    const mostMs = Math.max(isPaced ? 0 : rule.maxDelayMs, balance.awaitsAnswers ? timeoutMs : 0)
    if (waitedMs + knownWaitMs(balance) > mostMs) return 0
    leastMs = Math.min(leastMs, mostMs)
  }
  return leastMs
}

/** One request's wait for room in its limits. It is charged nothing meanwhile, and stands in one queue at a time. */
export class QuotaWait {
  readonly #queues: QuotaQueues
  readonly #clock: Clock
  readonly #request: Request
  readonly #owner: WaitOwner
  readonly #turn: number
  readonly #sinceMs: number
  #place: { readonly index: number; readonly queue: QuotaQueue; readonly waiter: Waiter } | undefined
  #deadline: Timer | undefined

  constructor(queues: QuotaQueues, clock: Clock, request: Request, owner: WaitOwner) {
    this.#queues = queues
    this.#clock = clock
    this.#request = request
    this.#owner = owner
    this.#turn = queues.nextTurn()
    this.#sinceMs = clock.nowMs()
  }

  /** See `QuotaQueues.ahead`. */
  ahead(): Balances | undefined {
    return this.#queues.ahead(this.#request.charges, this.#turn, this.#place?.queue)
  }

  /** Keeps it waiting for the counters that had no room, or else returns the balances to refuse it with. */
  hold(found: Balances): Balances | undefined {
    const queued = this.ahead()
    const balances = found.map((balance, index): Balance | undefined => {
      const behind = balance?.exceeded && queued?.[index]
      return behind && knownWaitMs(behind) > knownWaitMs(balance) ? behind : balance
    })
    const waitedMs = Math.floor(this.#clock.nowMs() - this.#sinceMs)
    const mostMs = patienceMs(this.#request, balances, waitedMs)
    const index = this.#slowest(balances)
    const balance = balances[index] as Balance
    if (mostMs === 0 || !this.#standAt(index, balance)) return balances
    // A wait that is known to end just in time is not lost to a late timer.
    const leftMs = mostMs - waitedMs + (knownWaitMs(balance) > 0 ? POLL_MS : 0)
    this.#deadline?.cancel()
    this.#deadline = this.#clock.after(leftMs, (): void => this.#owner.expired(balances))
    return undefined
  }

  /** `granted` are the balances after its charge, if it got one. */
  end(granted?: Balances): void {
    this.#deadline?.cancel()
    if (!this.#place) return
    const { index, waiter } = this.#place
    this.#place = undefined
    this.#queues.leave(this.#request.charges[index] as Charge, waiter, granted?.[index]?.remaining)
  }

  #slowest(balances: Balances): number {
    const waitsMs = this.#request.charges.map(({ rule }, index): number => {
      const balance = balances[index]
      return balance?.exceeded && !rule.shadow ? knownWaitMs(balance) : -1
    })
    return waitsMs.indexOf(Math.max(...waitsMs))
  }

  /** It moves to the queue of whichever counter holds it up, so that it holds up nobody in another. */
  #standAt(index: number, balance: Balance): boolean {
    if (this.#place?.index === index) {
      this.#place.queue.stay(this.#place.waiter, balance)
      return true
    }
    this.end()
    const charge = this.#request.charges[index] as Charge
    const waiter = { turn: this.#turn, cost: charge.cost, retry: (): void => this.#owner.retry() }
    const queue = this.#queues.join(charge, waiter, balance)
    this.#place = queue && { index, queue, waiter }
    return queue !== undefined
  }
}
