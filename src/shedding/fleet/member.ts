import type { Clock } from '../../clock.ts'
import type { Conditions } from '../measure/tick.ts'
import { Planner } from '../planner.ts'
import type { Dispatcher } from '../queue/dispatcher.ts'
import { FLEET, TICK_MS } from '../tuning.ts'
import type { Bounds } from '../work.ts'
import type { BottleneckGrant, FleetMember, Grant, Mail, Post, Report } from './messages.ts'

/** This gateway's part in limiting one upstream: it plans when it leads or is alone, and otherwise reports. */
export class Member implements FleetMember {
  readonly gatewayId: string
  bounds: Bounds = { min: 1, max: Infinity }
  readonly #clock: Clock
  readonly #dispatcher: Dispatcher
  readonly #apply: (grant: Grant) => void
  #planner: Planner | undefined
  /** Added to this gateway's clock, it gives the fleet's. */
  #offsetMs: number
  #outbox = new Map<string, Grant[]>()
  /** The grant that held when the fleet last answered. */
  #agreed: Grant
  #partitioned = false
  #unansweredMs: number | undefined
  #activeMs = -Infinity
  #reportedMs: number
  #postedMs = -Infinity

  constructor(gatewayId: string, dispatcher: Dispatcher, apply: (grant: Grant) => void, clock: Clock) {
    this.gatewayId = gatewayId
    this.#clock = clock
    this.#dispatcher = dispatcher
    this.#apply = apply
    this.#agreed = dispatcher.allotment.grant
    this.#reportedMs = clock.nowMs()
    this.#offsetMs = dispatcher.allotment.grant.stampMs - this.#reportedMs
    this.#planner = this.#takeOver(dispatcher.allotment.grant)
  }

  tick(conditions: Conditions, nowMs: number): void {
    const silentMs = nowMs - (this.#unansweredMs ?? nowMs)
    if (!this.#partitioned && silentMs > 1.5 * FLEET.lifeMs) this.#carryOnAlone()
    const planner = this.#planner
    if (!planner) return
    const { min, max } = this.bounds
    const parts = this.#partitioned ? this.#agreed.gateways : 1
    const bounds = { min: Math.max(1, min / parts), max: Math.max(1, max / parts) }
    const mode = this.#dispatcher.enforcing ? (silentMs > FLEET.lifeMs / 2 ? 'partitioned' : 'enforcing') : 'shadow'
    planner.take(this.#report(nowMs))
    for (const [gateway, grant] of planner.plan(bounds, { ...conditions, mode }, nowMs + this.#offsetMs)) {
      if (gateway === this.gatewayId) this.#applyOwn(grant)
      else this.#outbox.set(gateway, [...(this.#outbox.get(gateway) ?? []), grant])
    }
  }

  post(): Post | undefined {
    const nowMs = this.#clock.nowMs()
    const hasFollowers = (this.#planner?.gateways ?? 0) > 1
    if (!this.#dispatcher.idle || hasFollowers) this.#activeMs = nowMs
    if (nowMs - this.#activeMs > FLEET.idleMs) {
      this.#dispatcher.allotment.maxShare.lapsed = !this.#partitioned
      return undefined
    }
    if (!hasFollowers && nowMs - this.#postedMs < FLEET.exchangeMs - TICK_MS / 2) return undefined
    this.#postedMs = nowMs
    this.#unansweredMs ??= nowMs
    const grants = this.#outbox
    this.#outbox = new Map()
    return { report: this.#planner ? undefined : this.#report(nowMs), grants }
  }

  receive(mail: Mail): void {
    if (mail.leads) {
      // What it has found alone is true only of its own share.
      if (this.#partitioned && this.#agreed.gateways > 1) this.#planner = this.#takeOver(this.#agreed)
      this.#planner ??= this.#takeOver(this.#dispatcher.allotment.grant)
      for (const report of mail.reports) if (report.gateway !== this.gatewayId) this.#planner.take(report)
    } else {
      if (this.#planner) this.#unansweredMs = undefined
      this.#planner = undefined
      this.#partitioned = false
      // A leader that has not answered yet may be gone, so the silence goes on counting.
      if (mail.grants.length === 0) return
      for (const grant of mail.grants) this.#apply(grant)
      this.#offsetMs = this.#dispatcher.allotment.grant.stampMs - this.#clock.nowMs()
    }
    this.#unansweredMs = undefined
    this.#partitioned = false
    this.#dispatcher.allotment.maxShare.lapsed = false
    this.#agreed = this.#dispatcher.allotment.grant
  }

  #applyOwn(grant: Grant): void {
    // A gateway that has just joined uses a share, even if Redis goes before it answers again.
    if (grant.gateways > this.#agreed.gateways) this.#agreed = grant
    this.#apply(grant)
  }

  #report(nowMs: number): Report {
    const elapsedMs = Math.max(1, nowMs - this.#reportedMs)
    this.#reportedMs = nowMs
    if (!this.#dispatcher.idle) this.#activeMs = nowMs
    return this.#dispatcher.report(this.gatewayId, elapsedMs, nowMs)
  }

  #takeOver(last: Grant): Planner {
    return new Planner(last, this.#clock.nowMs() + this.#offsetMs)
  }

  /** Starts from its own share, since the others go on using theirs. */
  #carryOnAlone(): void {
    const { gateways, bottlenecks } = this.#agreed
    this.#partitioned = true
    this.#dispatcher.allotment.maxShare.lapsed = false
    if (gateways === 1 && this.#planner) return
    const shares = bottlenecks.map((each): BottleneckGrant => ({ ...each, limit: Math.max(2, each.share.slots) }))
    this.#planner = this.#takeOver({ ...this.#agreed, bottlenecks: shares })
  }
}
