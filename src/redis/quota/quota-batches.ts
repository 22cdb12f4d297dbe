import { randomBytes } from 'node:crypto'
import type { Clock } from '../../clock.ts'
import type { Log } from '../../log.ts'
import type { CounterKey } from '../../quota/counter-keys.ts'
import type { QuotaLink } from '../connection/link.ts'
import { encode, type Item, type Operation, Reply, type Verb } from './quota-wire.ts'

/** How long a crashed gateway's requests still count as in flight. */
export const LEASE_MS = 10_000
/** Redis serves nobody else during a script, so one call takes about a millisecond at most. */
const MAX_BATCH_ITEMS = 128
const NOTABLE_SKEW_MS = 10_000

/** Called once, with undefined if the call failed. It must read one finding for each item that has one. */
export type Done = (reply: Reply | undefined) => void

interface Batch {
  readonly operations: (Operation & { readonly done: Done | undefined })[]
  items: number
}

/** Sends the operations of one event-loop turn in one script call a slot, in order, and tracks Redis's clock. */
export class QuotaBatches {
  /** Hears of each operation's end before its own `done` does. */
  onEnd: ((items: readonly Item[], reply: Reply | undefined) => void) | undefined
  readonly #link: QuotaLink
  readonly #clock: Clock
  readonly #log: Log
  readonly #gatewayId = randomBytes(9).toString('base64url')
  readonly #waiting = new Map<number, Batch>()
  readonly #sent = new Set<Promise<void>>()
  #scheduled = false
  /** Redis's time less this process's monotonic time. Undefined until Redis has answered. */
  #offsetMs: number | undefined

  constructor(link: QuotaLink, clock: Clock, log: Log) {
    this.#link = link
    this.#clock = clock
    this.#log = log
  }

  /** The fleet's time, so that a gateway whose own clock is wrong still agrees with the others. */
  nowMs(): number {
    return Math.floor(this.#offsetMs === undefined ? this.#clock.unixMs() : this.#clock.nowMs() + this.#offsetMs)
  }

  /** The group is the hash tag of its keys, so it has their slot. */
  slotOf(key: CounterKey): number {
    return this.#link.slotOf(key.group)
  }

  reaches(key: CounterKey): boolean {
    return this.#link.reaches(this.slotOf(key))
  }

  bySlot<Some extends Item>(items: Some[]): Some[][] {
    if (items.length === 1) return [items]
    const parts = new Map<number, Some[]>()
    for (const item of items) {
      const slot = this.slotOf(item.key)
      const part = parts.get(slot)
      if (part) part.push(item)
      else parts.set(slot, [item])
    }
    return [...parts.values()]
  }

  /** The items must share a slot. */
  submit(verb: Verb, items: readonly Item[], done?: Done): void {
    const slot = this.slotOf((items[0] as Item).key)
    let batch = this.#waiting.get(slot)
    if (!batch) {
      batch = { operations: [], items: 0 }
      this.#waiting.set(slot, batch)
    }
    batch.operations.push({ verb, items, done })
    batch.items += items.length
    if (batch.items >= MAX_BATCH_ITEMS) this.#send(slot, batch)
    else if (!this.#scheduled) {
      this.#scheduled = true
      setImmediate(this.#sendAll)
    }
  }

  /** Resolves when Redis has answered, or failed to answer, everything submitted so far. */
  async flush(): Promise<void> {
    this.#sendAll()
    await Promise.all(this.#sent)
  }

  readonly #sendAll = (): void => {
    this.#scheduled = false
    for (const [slot, batch] of this.#waiting) this.#send(slot, batch)
  }

  #send(slot: number, { operations }: Batch): void {
    this.#waiting.delete(slot)
    const { keys, bytes } = encode(this.#link.prefix, operations, this.nowMs())
    const sentAtMs = this.#clock.nowMs()
    const deliver = (reply: Reply | undefined): void => {
      this.#sent.delete(sent)
      if (reply) this.#observeTime(reply.nowMs, sentAtMs)
      for (const { items, done } of operations) {
        this.onEnd?.(items, reply)
        done?.(reply)
      }
    }
    const sent = this.#link.runBinary('quota', keys, [bytes, this.#gatewayId, LEASE_MS]).then(
      (reply): void => deliver(new Reply(reply as Buffer)),
      // The link has counted and logged the failure.
      (): void => deliver(undefined),
    )
    this.#sent.add(sent)
  }

  /** Redis read its clock between the send and now. The estimate moves only when it falls outside that span. */
  #observeTime(redisMs: number, sentAtMs: number): void {
    if (this.#offsetMs === undefined && Math.abs(redisMs - this.#clock.unixMs()) > NOTABLE_SKEW_MS) {
      const redisAheadMs = Math.round(redisMs - this.#clock.unixMs())
      this.#log.warn({ redisAheadMs }, "This machine's clock differs from Redis's, which decides when windows turn")
    }
    const leastMs = redisMs - this.#clock.nowMs()
    const mostMs = redisMs + 1 - sentAtMs
    if (this.#offsetMs === undefined || this.#offsetMs < leastMs || this.#offsetMs >= mostMs) this.#offsetMs = leastMs
  }
}
