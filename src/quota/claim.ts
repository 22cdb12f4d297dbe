import type { Rule } from '../policy/model.ts'
import { meterOf, msUntilUsed, remaining } from './arithmetic.ts'
import { isBan } from './bans.ts'
import type { CounterKey } from './counter-keys.ts'
import type { State } from './meter.ts'
import { KIND, type Shape, shapeOf, toUnits, UNITS_PER_TOKEN } from './shape.ts'
import type { Balance } from './store.ts'

/** Nobody can know when a request in flight will end. */
const IN_FLIGHT_WAIT_MS = 1000
/** One absurd usage figure from an upstream must not overflow the arithmetic. */
const MAX_DEBT_PERIODS = 1000

/** What this gateway knows of a long quota that the shared store may not. */
export interface Known {
  /** Under the claim's shape, with all that follows already in it. */
  readonly state: State
  /** When the store last told of the counter. */
  readonly seenAtMs: number
  /** Units that were granted and never sent. */
  readonly owed: number
  /** Units that were sent and got no answer. */
  readonly unsure: number
  /** This is the gateway's first word of the counter since an outage. */
  readonly afterOutage: boolean
}

/** One charge on its way through a store: what it asks, and what was found. */
export class Claim {
  readonly rule: Rule
  readonly key: CounterKey
  readonly shape: Shape
  readonly units: number
  /** The units that must be left for it to fit. Zero always fits. */
  readonly need: number
  /** Its limit refunds a success, so it is charged only until the answer shows what it was. */
  readonly limitsFailures: boolean

  /** The counter before this charge, at `atMs`. Undefined while nothing is known of it. */
  found: State | undefined
  /** The counter after this charge. Undefined unless it was taken. */
  taken: State | undefined
  atMs = 0
  /** Other requests that hold this counter. */
  inFlight = 0
  /** What a limit on failures holds for other requests that have no answer yet. */
  unsettledUnits = 0
  /** Whether it is now such a request itself. */
  isUnsettled = false
  /** Its charge, after any correction. */
  paid: number
  exceeded: Balance['exceeded']
  /** Who decides it: this process alone, this process on the fleet's behalf, or the fleet's shared store. */
  decider: 'local' | 'synced' | 'shared' = 'local'
  /** The shared store was asked and gave no answer, so it may have charged this claim. */
  unanswered = false
  /** The number of the lease asked of the shared store, or zero. */
  lease = 0
  /** What goes with it to the shared store, until that answers. */
  known: Known | undefined
  isStale: true | undefined

  constructor(rule: Rule, key: CounterKey, cost: number) {
    this.rule = rule
    this.key = key
    this.shape = shapeOf(rule)
    this.units = this.unitsOf(cost)
    this.paid = this.units
    this.limitsFailures = this.units > 0 && rule.settlement?.limitsFailures === true
    // A leaky bucket admits by the backlog ahead of a request. A cost not yet known needs something left.
    const need = this.units > 0 && this.shape.kind === KIND.leakyBucket ? UNITS_PER_TOKEN : this.units
    this.need = Math.min(need === 0 && rule.settlement?.actual ? 1 : need, this.shape.size)
    if (need === 0 && isBan(rule.name)) this.need = this.shape.size
  }

  get refuses(): boolean {
    return this.exceeded !== undefined && !this.rule.shadow
  }

  /** It does not fit, but would if the requests with no answer yet were refunded. */
  get awaitsAnswers(): boolean {
    const { shape, found } = this
    if (this.unsettledUnits === 0 || this.exceeded !== 'rate' || !found) return false
    return meterOf(shape).usedAt(shape, found, this.atMs) - this.unsettledUnits <= shape.size - this.need
  }

  /** The time that a refund must name. After the clock steps back, a window can start later than `atMs`. */
  get chargedAtMs(): number {
    return Math.max(this.atMs, this.taken?.startMs ?? 0)
  }

  unitsOf(cost: number): number {
    const { kind, size, amount } = this.shape
    return kind === KIND.concurrencyOnly ? 0 : Math.min(toUnits(cost), size + MAX_DEBT_PERIODS * amount)
  }

  judge(found: State, inFlight: number, nowMs: number): void {
    const { shape, need } = this
    this.found = found
    this.inFlight = inFlight
    this.atMs = nowMs
    if (need > 0 && meterOf(shape).usedAt(shape, found, nowMs) > shape.size - need) this.exceeded = 'rate'
    else this.exceeded = shape.concurrent > 0 && inFlight >= shape.concurrent ? 'concurrent' : undefined
  }

  balance(): Balance | undefined {
    const { shape, atMs, exceeded } = this
    const state = this.taken ?? this.found
    if (!state) return undefined
    let waitMs = 0
    if (exceeded === 'rate') waitMs = msUntilUsed(shape, state, shape.size - this.need, atMs)
    if (exceeded === 'concurrent') waitMs = IN_FLIGHT_WAIT_MS
    const awaitsAnswers = this.awaitsAnswers || undefined
    if (awaitsAnswers) waitMs = Math.min(waitMs, IN_FLIGHT_WAIT_MS)
    return {
      remaining: remaining(shape, state, this.inFlight + (this.taken ? 1 : 0), atMs),
      fullInMs: msUntilUsed(shape, state, 0, atMs),
      exceeded,
      waitMs,
      awaitsAnswers,
      isStale: this.isStale,
    }
  }

  /** Until the backlog that was ahead of it has drained. */
  delayMs(): number {
    const paced = this.shape.kind === KIND.leakyBucket && this.need > 0 && !this.rule.shadow
    return paced && this.found ? msUntilUsed(this.shape, this.found, 0, this.atMs) : 0
  }
}
