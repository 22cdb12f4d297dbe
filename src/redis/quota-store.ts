import { LRUCache } from 'lru-cache'
import type { Clock } from '../clock.ts'
import type { Log } from '../log.ts'
import type { Rule } from '../policy/model.ts'
import type { Claim } from '../quota/claim.ts'
import { Ledger } from '../quota/ledger.ts'
import type { State } from '../quota/meter.ts'
import type { Charge, Counter, QuotaStore, Verdict } from '../quota/store.ts'
import { exceeded, Grant } from '../quota/verdicts.ts'
import { Leases } from './leases.ts'
import type { QuotaLink } from './link.ts'
import { inspectOwner, resetOwner } from './owner-counters.ts'
import { QuotaBatches } from './quota-batches.ts'
import { type Reply, VERB } from './quota-wire.ts'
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
  readonly #ledger = new Ledger()
  readonly #batches: QuotaBatches
  readonly #leases: Leases
  readonly #syncedByInterval = new Map<number, SyncedCounters>()
  /** When Redis last found each counter out of tokens. */
  readonly #emptyAtMs = new LRUCache<number, number>({ max: MAX_REMEMBERED_REFUSALS })

  constructor(link: QuotaLink, { clock, log }: { clock: Clock; log: Log }) {
    this.#link = link
    this.#clock = clock
    this.#batches = new QuotaBatches(link, clock, log)
    this.#leases = new Leases(this.#batches, clock)
  }

  charge(charges: readonly Charge[]): Verdict | Promise<Verdict> {
    const claims = charges.map(this.#ledger.claim)
    const nowMs = this.#batches.nowMs()
    for (const claim of claims) {
      if (!this.#link.reaches(this.#batches.slotOf(claim.key))) this.#examineAlone(claim, nowMs)
      else if (this.#syncedFor(claim)?.use(claim)) {
        claim.decider = 'synced'
        this.#ledger.examine(claim, nowMs)
      } else {
        claim.decider = 'shared'
        if (this.#wasJustEmpty(claim)) this.#recall(claim, nowMs)
      }
    }
    if (claims.some(isTurnedAway)) {
      for (const claim of claims) if (isShared(claim) && !claim.found) this.#recall(claim, nowMs)
      return this.#conclude(claims)
    }
    // Taken before the round trip, or the requests that arrive during it would all be judged on the same balance.
    for (const claim of claims) if (!isShared(claim)) this.#takeLocally(claim)
    return claims.some(isShared) ? this.#ask(claims) : this.#conclude(claims)
  }

  async inspect(owner: string): Promise<Counter[]> {
    await this.#flush()
    return inspectOwner(this.#link, owner)
  }

  async reset(owner: string): Promise<void> {
    await this.#flush()
    await resetOwner(this.#link, owner)
    this.#ledger.reset(owner)
  }

  async close(): Promise<void> {
    for (const synced of this.#syncedByInterval.values()) synced.close()
    this.#leases.close()
    await this.#batches.flush()
  }

  #flush(): Promise<void> {
    for (const synced of this.#syncedByInterval.values()) synced.flush()
    return this.#batches.flush()
  }

  /** A lease needs a round trip anyway, so a limit that bounds concurrency is always exact. */
  #syncedFor({ rule: { syncMs }, shape }: Claim): SyncedCounters | undefined {
    if (syncMs === undefined || shape.concurrent > 0) return undefined
    let synced = this.#syncedByInterval.get(syncMs)
    if (!synced) {
      synced = new SyncedCounters(syncMs, this.#ledger, this.#batches, this.#clock)
      this.#syncedByInterval.set(syncMs, synced)
    }
    return synced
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
    if (claim.taken && claim.decider === 'synced') this.#syncedFor(claim)?.accrue(claim, claim.units, claim.chargedAtMs)
  }

  /** One operation for each slot. Outside Cluster that is one for the whole request. */
  #ask(claims: readonly Claim[]): Promise<Verdict> {
    return new Promise((resolve): void => {
      const parts = this.#batches.bySlot(claims.filter(isShared))
      const unanswered: Claim[] = []
      let waiting = parts.length
      for (const part of parts) {
        for (const claim of part) this.#leases.issue(claim)
        this.#batches.submit(VERB.charge, part, (reply): void => {
          if (reply) this.#absorb(part, reply)
          else unanswered.push(...part)
          if (--waiting > 0) return
          // Redis may yet apply these, so they are never sent again.
          for (const claim of unanswered) this.#examineAlone(claim, this.#batches.nowMs())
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
      if (claim.refuses && claim.exceeded === 'rate') this.#emptyAtMs.set(claim.key.id, this.#clock.nowMs())

      const state = (claim.taken ?? claim.found) as State
      const synced = this.#syncedFor(claim)
      if (synced) synced.follow(claim, state, reply.nowMs)
      else if (!claim.taken || claim.units === 0) this.#ledger.adopt(claim.key, claim.shape, state, reply.nowMs)
    }
  }

  #conclude(claims: readonly Claim[]): Verdict {
    if (!claims.some(isTurnedAway)) {
      for (const claim of claims) if (claim.taken) this.#leases.hold(claim)
      return new Grant(claims, this.#finish)
    }
    // All or none: give back what another slot, or this process, had already taken.
    for (const claim of claims) {
      this.#finish(claim, 0)
      claim.taken = undefined
    }
    if (claims.some(refuses)) return exceeded(claims)
    return { kind: 'unavailable', rules: claims.filter(isTurnedAway).map((claim): Rule => claim.rule) }
  }

  readonly #finish = (claim: Claim, finalUnits: number): void => {
    this.#leases.release(claim)
    if (!claim.taken) return
    const units = finalUnits - claim.units
    if (units === 0 && claim.shape.concurrent === 0) return
    const nowMs = this.#batches.nowMs()
    const changed = this.#ledger.finish(claim, units, nowMs)
    // Redis may never have seen a charge that was decided without it.
    if (units === 0 || claim.decider === 'local') return

    const { key, shape, chargedAtMs } = claim
    const synced = this.#syncedFor(claim)
    if (!synced?.use(claim)) this.#batches.submit(VERB.settle, [{ key, shape, units, chargedAtMs }])
    else if (changed) synced.accrue(claim, units, units > 0 ? nowMs : chargedAtMs)
  }
}
