import { setImmediate as nextTurn } from 'node:timers/promises'
import { type Clock, every, type Timer } from '../../clock.ts'
import type { Known } from '../../quota/claim.ts'
import type { Counters } from '../../quota/counters.ts'
import { isLong } from '../../quota/shape.ts'
import type { QuotaLink } from '../connection/link.ts'
import type { Arrear, Arrears } from './arrears.ts'
import type { Done, QuotaBatches } from './quota-batches.ts'
import { type Item, type Reply, VERB, type Verb } from './quota-wire.ts'

const CHECK_EVERY_MS = 100
/** Sent together, and answered before the next, so that requests never queue behind more than one short call. */
const COUNTERS_PER_STEP = 128
/** A Redis that evicts loses counters all the time, and must not be sent all of them each time. */
const MIN_RESTORE_GAP_MS = 60_000
const NO_ARREAR: Arrear = { owed: 0, unsure: 0, chargedAtMs: 0 }

interface Parts {
  readonly link: QuotaLink
  readonly batches: QuotaBatches
  readonly counters: Counters
  readonly arrears: Arrears
  readonly clock: Clock
  /** Submits the local grants that are in the counters and still on their ordinary way to Redis. */
  readonly reportSynced: () => void
}

/**
 * Keeps long quotas whole through an outage or an emptied Redis. Every charge and report of one carries what this
 * gateway knows of it, and the script adds what is missing. Counters that nobody asks for are sent in the background.
 */
export class CatchUp {
  readonly #parts: Parts
  readonly #timer: Timer
  #lossesHandled = 0
  #mustRestore: boolean
  #restoredAtMs = -Infinity
  #outagesHandled = 0
  /** When Redis was last found back, by its own clock. */
  #backAtMs = 0
  #running: Promise<void> | undefined
  #stopped = false

  constructor(parts: Parts) {
    this.#parts = parts
    parts.batches.onEnd = this.#hear
    // A reload brings balances from another store.
    this.#mustRestore = !parts.counters.isUnused
    this.#timer = every(parts.clock, CHECK_EVERY_MS, (): void => void this.run())
  }

  /** As `QuotaBatches.submit`. */
  submit(verb: Verb, items: readonly Item[], done: Done): void {
    for (const item of items) if (isLong(item.shape)) item.known = this.#knownOf(item)
    this.#parts.batches.submit(verb, items, done)
  }

  /** Sends what is due, if Redis is there. It resolves when that is done, or Redis has gone again. */
  run(): Promise<void> | undefined {
    const { link, arrears } = this.#parts
    const isDue = this.#mustRestore || link.stats.losses !== this.#lossesHandled || arrears.size > 0
    if (isDue && link.available && !this.#stopped) {
      this.#running ??= this.#sendDue().finally((): void => {
        this.#running = undefined
      })
    }
    return this.#running
  }

  stop(): void {
    this.#stopped = true
    this.#timer.cancel()
  }

  async #sendDue(): Promise<void> {
    const { link, batches, counters, arrears, clock } = this.#parts
    if (!(await this.#send(arrears.ids()))) return
    if (!this.#mustRestore && link.stats.losses === this.#lossesHandled) return
    this.#mustRestore = false
    this.#lossesHandled = link.stats.losses
    for (const ids of counters.longIds(batches.nowMs())) {
      if (ids.length > 0) this.#restoredAtMs = clock.nowMs()
      if (!(await this.#send(ids))) {
        this.#mustRestore = true
        return
      }
      await nextTurn()
    }
  }

  /** Returns whether Redis took them all. */
  async #send(ids: readonly number[]): Promise<boolean> {
    const { link, batches, counters, arrears, reportSynced } = this.#parts
    let failed = false
    const done: Done = (reply): void => {
      failed ||= !reply
    }
    for (let first = 0; first < ids.length && !failed; first += COUNTERS_PER_STEP) {
      if (!link.available || this.#stopped) return false
      reportSynced()
      const nowMs = batches.nowMs()
      for (const id of ids.slice(first, first + COUNTERS_PER_STEP)) {
        const entry = counters.entry(id, nowMs)
        if (entry && isLong(entry.shape)) this.submit(VERB.settle, [{ ...entry, units: 0, chargedAtMs: nowMs }], done)
        else arrears.take(id)
      }
      await batches.flush()
    }
    return !failed
  }

  readonly #hear = (items: readonly Item[], reply: Reply | undefined): void => {
    const { batches, counters, arrears, clock } = this.#parts
    if (reply?.restored && clock.nowMs() - this.#restoredAtMs >= MIN_RESTORE_GAP_MS) this.#mustRestore = true
    for (const item of items) {
      const { known } = item
      if (!known) continue
      item.known = undefined
      if (reply) continue
      // Takes back what a call carried that may or may not have run.
      arrears.add(item, 'unsure', known.owed + known.unsure, batches.nowMs())
      if (known.afterOutage) counters.markSeen(item.key.id, known.seenAtMs)
    }
  }

  #knownOf({ key, shape }: Item): Known | undefined {
    const { link, batches, counters, arrears } = this.#parts
    if (!batches.reaches(key)) return undefined
    if (link.stats.outages !== this.#outagesHandled) {
      this.#outagesHandled = link.stats.outages
      this.#backAtMs = batches.nowMs()
    }
    const { owed, unsure, chargedAtMs } = arrears.take(key.id) ?? NO_ARREAR
    if (owed < 0) batches.submit(VERB.settle, [{ key, shape, units: owed, chargedAtMs }])
    const row = counters.get(key.id)
    const state = row?.shape === shape ? row.state : counters.current(key, shape, batches.nowMs())
    if (!row || !state) return undefined
    const afterOutage = row.seenAtMs < this.#backAtMs
    // Only one call may say so, or the next would take this gateway's own arrears for another's.
    if (afterOutage) counters.markSeen(key.id, this.#backAtMs)
    return { state, seenAtMs: row.seenAtMs, owed: Math.max(0, owed), unsure, afterOutage }
  }
}
