import type { Clock, Random } from '../clock.ts'
import type { Rule, Upstream } from '../policy/model.ts'
import type { Balance, QuotaStore } from '../quota/store.ts'
import { type Admitter, type Permit, UNLIMITED } from '../shedding/work.ts'
import { BodyMemory } from './body-memory.ts'
import { ReadingPace } from './reading-pace.ts'
import type { Refusal, RefusalReason } from './refusal.ts'
import type { Classified } from './request.ts'
import { RetryAfter } from './retry-after.ts'
import { QuotaQueues } from './waiting/quota-queues.ts'

/** Enough for any health checker, and too few to overload a service through an endpoint that is never shed. */
export const MAX_EXEMPT_IN_FLIGHT = 64
/** For refusals whose end nobody can foresee. */
const UNKNOWN_WAIT_MS = 1000
const NO_LIMITS: readonly string[] = []
const namesByRule = new WeakMap<Rule, readonly string[]>()

/** What all requests on their way in share. Each has an `Admission` of its own. */
export class AdmissionController {
  readonly admitter: Admitter
  readonly clock: Clock
  readonly quotaQueues: QuotaQueues
  readonly bodyMemory = new BodyMemory()
  readonly readingPace: ReadingPace
  /** A reload may replace these two. */
  store: QuotaStore
  jitterMs: number | undefined
  /** Open event streams, WebSockets and slow transfers, by upstream name. */
  readonly streams = new Map<string, number>()
  readonly #exemptInFlight = new Map<string, number>()
  readonly #retryAfter: RetryAfter

  constructor(admitter: Admitter, store: QuotaStore, { clock, random }: { clock: Clock; random: Random }) {
    this.admitter = admitter
    this.store = store
    this.clock = clock
    this.readingPace = new ReadingPace(clock)
    this.quotaQueues = new QuotaQueues(clock)
    this.#retryAfter = new RetryAfter(clock, random)
  }

  refusal(request: Classified, reason: RefusalReason, waitMs = UNKNOWN_WAIT_MS, limits = NO_LIMITS): Refusal {
    const retryAfterSeconds = this.#retryAfter.seconds(request.caller.id, waitMs, this.jitterMs)
    return { kind: 'refusal', reason, limits, retryAfterSeconds }
  }

  /** Names every enforced limit that tripped, and waits for the slowest. */
  quotaRefusal(request: Classified, balances: readonly (Balance | undefined)[]): Refusal {
    let limits = NO_LIMITS
    let waitMs = 0
    for (let index = 0; index < balances.length; index++) {
      const balance = balances[index]
      const rule = request.charges[index]?.rule
      if (!balance?.exceeded || !rule || rule.shadow) continue
      if (limits.length === 0) limits = nameAlone(rule)
      else if (!limits.includes(rule.name)) limits = [...limits, rule.name]
      waitMs = Math.max(waitMs, balance.waitMs)
    }
    return this.refusal(request, 'quota', waitMs, limits)
  }

  /** An exempt endpoint's stand-in for a slot. Undefined at its cap. */
  exemptPermit({ endpoint: { name } }: Classified): Permit | undefined {
    if ((this.#exemptInFlight.get(name) ?? 0) >= MAX_EXEMPT_IN_FLIGHT) return undefined
    add(this.#exemptInFlight, name, 1)
    let held = true
    const release = (): void => {
      if (held) add(this.#exemptInFlight, name, -1)
      held = false
    }
    return { ...UNLIMITED, release }
  }

  hasRoomForStream(upstream: Upstream): boolean {
    return (this.streams.get(upstream.name) ?? 0) < upstream.maxStreams
  }

  countStream(upstream: Upstream, change: 1 | -1): void {
    add(this.streams, upstream.name, change)
  }
}

/** Shared, because the refusal book keeps some of these lists, and V8 would then put every new one in its old space. */
function nameAlone(rule: Rule): readonly string[] {
  let names = namesByRule.get(rule)
  if (!names) {
    names = [rule.name]
    namesByRule.set(rule, names)
  }
  return names
}

function add(counts: Map<string, number>, name: string, change: number): void {
  counts.set(name, (counts.get(name) ?? 0) + change)
}
