import { LRUCache } from 'lru-cache'
import type { Clock } from '../../clock.ts'
import type { Log } from '../../log.ts'
import type { Rule } from '../../policy/model.ts'
import { usedNow } from '../../quota/arithmetic.ts'
import { canBan, chargeWithBans } from '../../quota/bans.ts'
import type { Claim } from '../../quota/claim.ts'
import { partsOf } from '../../quota/counter-keys.ts'
import { Ledger } from '../../quota/ledger.ts'
import type { State } from '../../quota/meter.ts'
import { isLong } from '../../quota/shape.ts'
import type { Charge, Counter, QuotaStore, Selection, Verdict } from '../../quota/store.ts'
import { exceeded, Grant, type Settler } from '../../quota/verdicts.ts'
import type { QuotaLink } from '../connection/link.ts'
import { Arrears } from './arrears.ts'
import { CatchUp } from './catch-up.ts'
import { inspect } from './inspect.ts'
import { Leases } from './leases.ts'
import { type Done, QuotaBatches } from './quota-batches.ts'
import { type Item, type Reply, VERB, type Verb } from './quota-wire.ts'
import { Resets } from './resets.ts'
import { MAX_STALE_MS, SyncedCounters } from './synced-counters.ts'

const MAX_REMEMBERED_REFUSALS = 65_536

const refuses = (claim: Claim): boolean => claim.refuses
const isShared = (claim: Claim): boolean => claim.decider === 'shared'
const isTurnedAway = (claim: Claim): boolean =>
  claim.refuses || (claim.decider === 'local' && claim.rule.onStoreFailure === 'deny' && !claim.rule.shadow)

/**
 * Counts for the fleet in Redis. The ledger keeps the last known balance of every counter, which decides
 * for synced limits, for keys that Redis has just refused, and for everything while Redis is away.
 */
export class RedisStore implements QuotaStore {
  readonly #link: QuotaLink
  readonly #clock: Clock
  readonly #ledger: Ledger
  readonly #arrears: Arrears
  readonly #catchUp: CatchUp
  readonly #batches: QuotaBatches
  readonly #leases: Leases
  readonly #resets: Resets
  readonly #syncedByInterval = new Map<number, SyncedCounters>()
  /** When Redis last found each counter out of tokens. */
  readonly #emptyAtMs = new LRUCache<number, number>({ max: MAX_REMEMBERED_REFUSALS })

  constructor(
    link: QuotaLink,
    { clock, log }: { clock: Clock; log: Log },
    ledger = new Ledger(),
    arrears = new Arrears(),
  ) {
    this.#ledger = ledger
    this.#arrears = arrears
    this.#link = link
    this.#clock = clock
    this.#batches = new QuotaBatches(link, clock, log)
    this.#leases = new Leases(this.#batches, clock)
    const { counters } = ledger
    this.#resets = new Resets(link, counters, arrears, clock)
    this.#catchUp = new CatchUp({
      link,
      batches: this.#batches,
      counters,
      arrears,
      clock,
      reportSynced: this.#reportSynced,
    })
  }

  charge(charges: readonly Charge[]): Verdict | Promise<Verdict> {
    return charges.some(canBan) ? chargeWithBans(charges, this.#charge) : this.#charge(charges)
  }

  readonly #charge = (charges: readonly Charge[]): Verdict | Promise<Verdict> => {
    const claims = charges.map(this.#ledger.claim)
    const nowMs = this.#batches.nowMs()
    for (const claim of claims) {
      if (!this.#batches.reaches(claim.key)) this.#examineAlone(claim, nowMs)
      else if (this.#syncedFor(claim)?.use(claim)) {
        claim.decider = 'synced'
        this.#ledger.examine(claim, nowMs)
      } else {
        claim.decider = 'shared'
        if (this.#wasJustEmpty(claim)) this.#recall(claim, nowMs)
      }
    }
    if (claims.some(isTurnedAway)) {
      for (const claim of claims) {
        if (!isShared(claim) || claim.found) continue
        claim.isStale = true
        this.#recall(claim, nowMs)
      }
      return this.#conclude(claims)
    }
    // Taken before the round trip, or the requests that arrive during it would all be judged on the same balance.
    for (const claim of claims) if (!isShared(claim)) this.#takeLocally(claim)
    return claims.some(isShared) ? this.#ask(claims) : this.#conclude(claims)
  }

  async inspect(selection: Selection): Promise<Counter[]> {
    await this.#flush()
    return inspect(this.#link, selection)
  }

  async reset(selection: Selection): Promise<void> {
    await this.#flush()
    for (const part of partsOf(selection)) await this.#resets.make(part)
    this.#ledger.reset(selection)
  }

  /** Leaves the ledger's long quotas to the store that replaces this one. Requests may still end here. */
  retire(): void {
    this.#catchUp.stop()
  }

  async close(): Promise<void> {
    for (const synced of this.#syncedByInterval.values()) synced.close()
    this.#leases.close()
    this.#resets.close()
    await this.#flush()
    this.#catchUp.stop()
  }

  async #flush(): Promise<void> {
    this.#reportSynced()
    await Promise.all([this.#arrears.size > 0 && this.#catchUp.run(), this.#batches.flush()])
  }

  readonly #reportSynced = (): void => {
    for (const synced of this.#syncedByInterval.values()) synced.flush()
  }

  /** A limit on concurrency or on failures must know the fleet's requests in flight, so it is always exact. */
  #syncedFor({ rule: { syncMs }, shape, limitsFailures }: Claim): SyncedCounters | undefined {
    if (syncMs === undefined || shape.concurrent > 0 || limitsFailures) return undefined
    let synced = this.#syncedByInterval.get(syncMs)
    if (!synced) {
      const send = (report: Item, done: Done): void => this.#update(VERB.report, report, done)
      synced = new SyncedCounters(syncMs, this.#ledger.counters, send, this.#clock)
      this.#syncedByInterval.set(syncMs, synced)
    }
    return synced
  }

  /** Sends units that the ledger already has. A call that fails may have been applied, so it is never repeated. */
  #update(verb: Verb, item: Item, done?: Done): void {
    const kind = this.#batches.reaches(item.key) ? 'unsure' : 'owed'
    const hear: Done = (reply): void => {
      if (!reply) this.#arrears.add(item, kind, item.units, item.chargedAtMs)
      done?.(reply)
    }
    if (kind === 'owed') hear(undefined)
    else if (verb === VERB.report) this.#catchUp.submit(verb, [item], hear)
    else this.#batches.submit(verb, [item], hear)
  }

  #wasJustEmpty({ key }: Claim): boolean {
    const emptyAtMs = this.#emptyAtMs.peek(key.id)
    return emptyAtMs !== undefined && this.#clock.nowMs() - emptyAtMs < MAX_STALE_MS
  }

  /** Judges a shared claim by its last known balance, if there is one. */
  #recall(claim: Claim, nowMs: number): void {
    if (!this.#ledger.examine(claim, nowMs)) claim.found = undefined
    if (!claim.found || claim.exceeded === 'concurrent') claim.exceeded = undefined
  }

  #examineAlone(claim: Claim, nowMs: number): void {
    claim.decider = 'local'
    claim.found = undefined
    claim.exceeded = undefined
    if (claim.rule.onStoreFailure === 'local') this.#ledger.examine(claim, nowMs)
  }

  #takeLocally(claim: Claim): void {
    this.#ledger.take(claim)
    if (!claim.taken) return
    if (claim.decider === 'synced') this.#syncedFor(claim)?.accrue(claim, claim.units, claim.chargedAtMs)
    else this.#owe(claim, claim.units)
  }

  #owe(claim: Claim, units: number): void {
    this.#arrears.add(claim, claim.unanswered ? 'unsure' : 'owed', units, claim.chargedAtMs)
  }

  /** One operation for each slot. Outside Cluster that is one for the whole request. */
  #ask(claims: readonly Claim[]): Promise<Verdict> {
    return new Promise((resolve): void => {
      const parts = this.#batches.bySlot(claims.filter(isShared))
      const unanswered: Claim[] = []
      let waiting = parts.length
      for (const part of parts) {
        for (const claim of part) this.#leases.issue(claim)
        this.#catchUp.submit(VERB.charge, part, (reply): void => {
          if (reply) this.#absorb(part, reply)
          else unanswered.push(...part)
          if (--waiting > 0) return
          // Redis may yet apply these, so they are never sent again.
          for (const claim of unanswered) {
            claim.unanswered = true
            this.#examineAlone(claim, this.#batches.nowMs())
          }
          if (!claims.some(isTurnedAway)) for (const claim of unanswered) this.#takeLocally(claim)
          resolve(this.#conclude(claims))
        })
      }
    })
  }

  /** Repeats in the ledger what Redis did. */
  #absorb(part: readonly Claim[], reply: Reply): void {
    for (const claim of part) reply.readInto(claim)
    const charged = !part.some(refuses)
    for (const claim of part) {
      if (charged) this.#ledger.take(claim)
      if (!claim.taken) claim.lease = 0
      const isEmpty = claim.refuses && claim.exceeded === 'rate' && !claim.awaitsAnswers
      if (isEmpty) this.#emptyAtMs.set(claim.key.id, this.#clock.nowMs())

      const state = (claim.taken ?? claim.found) as State
      const synced = this.#syncedFor(claim)
      if (synced) synced.follow(claim, state, reply.nowMs)
      else if (!claim.taken || claim.units === 0)
        this.#ledger.counters.set(claim.key, claim.shape, state, reply.nowMs, reply.nowMs)
    }
  }

  #conclude(claims: readonly Claim[]): Verdict {
    if (!claims.some(isTurnedAway)) {
      for (const claim of claims) if (claim.taken) this.#leases.hold(claim)
      return new Grant(claims, this.#settler)
    }
    // All or none: give back what another slot, or this process, had already taken.
    for (const claim of claims) {
      this.#settle(claim, 0)
      this.#release(claim)
      claim.taken = undefined
    }
    if (claims.some(refuses)) return exceeded(claims)
    return { kind: 'unavailable', rules: claims.filter(isTurnedAway).map((claim): Rule => claim.rule) }
  }

  readonly #settler: Settler = {
    settle: (claim, finalUnits): void => this.#settle(claim, finalUnits),
    release: (claim): void => this.#release(claim),
  }

  #settle(claim: Claim, finalUnits: number): void {
    const { key, shape, chargedAtMs, isUnsettled } = claim
    if (!claim.taken) {
      if (claim.decider === 'local' && claim.rule.onStoreFailure !== 'local') this.#chargeSkipped(claim, finalUnits)
      return
    }
    const units = finalUnits - claim.paid
    if (units === 0 && !isUnsettled) return
    const nowMs = this.#batches.nowMs()
    const changed = this.#ledger.settle(claim, finalUnits, nowMs)
    if (claim.decider === 'local') {
      if (changed) this.#owe(claim, units)
      return
    }
    const synced = this.#syncedFor(claim)
    if (!synced?.use(claim)) {
      if (units !== 0) this.#update(VERB.settle, { key, shape, units, chargedAtMs })
    } else if (changed) synced.accrue(claim, units, units > 0 ? nowMs : chargedAtMs)
    // After the refund, so that a waiting request never finds the counter empty with nothing left to wait for.
    if (isUnsettled) this.#batches.submit(VERB.answer, [{ key, shape, units: claim.units, chargedAtMs: claim.atMs }])
  }

  /** A long quota that let a request through unchecked is still charged for it, as far as it has room. */
  #chargeSkipped(claim: Claim, finalUnits: number): void {
    const { key, shape } = claim
    if (finalUnits === 0 || !isLong(shape)) return
    const { counters } = this.#ledger
    const nowMs = this.#batches.nowMs()
    const state = counters.current(key, shape, nowMs)
    const units = Math.min(finalUnits, shape.size - (state ? usedNow({ shape, state }, nowMs) : 0))
    if (units > 0 && counters.correct(key, shape, units, nowMs, nowMs)) this.#owe(claim, units)
  }

  #release(claim: Claim): void {
    this.#leases.release(claim)
    if (claim.taken) this.#ledger.release(claim)
  }
}
