import type { Clock } from '../../clock.ts'
import { PRIORITIES } from '../../policy/priority.ts'
import { smoothing, sum } from '../average.ts'
import { LocalShare } from '../fleet/local-share.ts'
import type { BottleneckGrant, CallerUsage, Grant, Report } from '../fleet/messages.ts'
import type { Route } from '../measure/route.ts'
import { RouteTable } from '../measure/route-table.ts'
import { type SlotKeeper, SlotPermit } from '../measure/slot-permit.ts'
import { shed } from '../shed.ts'
import { CALLS, FLEET, QUEUE } from '../tuning.ts'
import type { Outcome, Shed, Ticket, Work } from '../work.ts'
import type { Waiter } from './class-queue.ts'
import { Slots, standingOf } from './slots.ts'
import { LEVELS, Usage } from './usage.ts'

/** The level of every caller while usage is not being tracked. */
const NEWCOMER = 1

/** Hands out one upstream's slots on this gateway, within the leader's latest grant. */
export class Dispatcher implements SlotKeeper {
  readonly routes = new RouteTable()
  readonly bottlenecks = new Map<number, Slots>()
  /** Of the policy's maximum. */
  readonly maxShare = new LocalShare(false)
  /** Calls that count towards that maximum: those with a slot, and streams and parked calls too. */
  inFlight = 0
  /** In shadow mode nothing is held back. */
  enforcing = true
  grant!: Grant
  readonly #clock: Clock
  readonly #usage = PRIORITIES.map((): Usage => new Usage())
  /** The routes that the next report covers. */
  readonly #active = new Set<Route>()
  readonly #lingering = new Map<SlotPermit, number>()
  /** What this gateway's callers have been given since the last report, by rank and caller. */
  readonly #given = new Map<string, CallerUsage>()
  #first!: Slots
  #heldMs = -Infinity
  #shedding = false
  #filling = false

  constructor(clock: Clock, grant: Grant) {
    this.#clock = clock
    this.apply(grant)
  }

  get queued(): number {
    return sum(this.bottlenecks.values(), ({ queued }): number => queued)
  }

  get idle(): boolean {
    return this.#active.size === 0
  }

  slotsOf({ bottleneckId }: Route): Slots {
    return this.bottlenecks.get(bottleneckId as number) as Slots
  }

  screen(work: Work): Shed | undefined {
    if (!this.#shedding) return undefined
    const nowMs = this.nowMs()
    const route = this.#routeOf(work, nowMs)
    const slots = this.slotsOf(route)
    const level = this.#usageOf(route).level(work.caller.id, this.#workMs(route), nowMs)
    if (slots.queueOf(route).hasRoomFor(level) || this.#mayStart(route, level, nowMs)) return undefined
    slots.queueOf(route).arrived.add(1)
    return this.#refuse(work, route, level, nowMs)
  }

  acquire(work: Work, onTurn: Waiter['onTurn']): SlotPermit | Shed | Ticket {
    const nowMs = this.nowMs()
    const route = this.#routeOf(work, nowMs)
    const slots = this.slotsOf(route)
    const queue = slots.queueOf(route)
    const usage = this.#usageOf(route)
    const workMs = this.#workMs(route)
    const contended = nowMs - this.#heldMs < QUEUE.contendedMs
    const level = contended ? usage.level(work.caller.id, workMs, nowMs) : NEWCOMER
    const starts = !this.#filling && this.#mayStart(route, level, nowMs)
    queue.arrived.add(1)
    if (!starts && !queue.hasRoomFor(level)) return this.#refuse(work, route, level, nowMs)
    if (contended) usage.charge(work.caller.id, workMs, nowMs)
    route.open++
    if (starts) return this.#start(work, route, level, nowMs)

    this.#heldMs = nowMs
    const waiter = { work, route, level, workMs, onTurn, sinceMs: nowMs }
    queue.add(waiter)
    return { kind: 'ticket', cancel: (): void => this.#leave(waiter) }
  }

  apply(grant: Grant): void {
    const before = new Map(this.bottlenecks)
    const alone = grant.gateways === 1
    const nowMs = this.nowMs()
    this.grant = grant
    this.bottlenecks.clear()
    for (const each of grant.bottlenecks) {
      const slots = before.get(each.id) ?? new Slots(each)
      slots.grant = each
      Object.assign(slots.share, { share: each.share, alone })
      this.bottlenecks.set(each.id, slots)
      if (each.share.cutoff < Infinity) this.#heldMs = nowMs
    }
    Object.assign(this.maxShare, { share: grant.maxShare, alone })
    this.#first = this.bottlenecks.get((grant.bottlenecks[0] as BottleneckGrant).id) as Slots

    for (const { key, bottleneck, unloadedMs, promising } of grant.routes) {
      const route = this.routes.byKey.get(key)
      if (!route) continue
      route.unloadedMs = unloadedMs
      route.promising = promising
      this.#move(route, before, this.bottlenecks.get(bottleneck) ?? this.#first)
    }
    if ([...before.keys()].some((id): boolean => !this.bottlenecks.has(id))) {
      for (const route of this.routes.byKey.values()) if (!this.slotsOf(route)) this.#move(route, before, this.#first)
    }
    for (const { caller, rank, requests, workMs } of grant.usage)
      this.#usage[rank]?.charge(caller, workMs, nowMs, requests)
    this.#fill()
  }

  tick(timeoutMs: number, elapsedMs: number, nowMs: number): void {
    for (const [call, untilMs] of this.#lingering) if (nowMs >= untilMs) call.finish()
    for (const route of this.#active) {
      for (const call of route.calls) {
        if (nowMs - call.sentMs <= route.parkedMs) break
        this.freeSlot(call as SlotPermit)
      }
    }
    this.maxShare.account(this.inFlight, elapsedMs, this.#first.grant.unloadedMs)
    const atMax = this.maxShare.share.cutoff < Infinity
    this.#shedding = false
    for (const slots of this.bottlenecks.values()) {
      for (const waiter of slots.tick(slots.grant.full || atMax, timeoutMs, elapsedMs, nowMs))
        this.#turnAway(waiter, nowMs)
      this.#shedding ||= slots.classes.some(({ shedding }): boolean => shedding)
    }
    this.#fill()
  }

  report(gateway: string, elapsedMs: number, nowMs: number): Report {
    const routes = [...this.#active].map((route): Report['routes'][number] => {
      const slots = this.slotsOf(route)
      for (const { standing } of route.calls) slots.countUse(standing, elapsedMs)
      if (nowMs - this.#heldMs > elapsedMs)
        route.usualInFlight += smoothing(elapsedMs, 2 * CALLS.longMs) * (route.calls.size - route.usualInFlight)
      if (route.open === 0) this.#active.delete(route)
      return route.report(nowMs)
    })
    const usage = [...this.#given.values()].sort((a, b): number => b.workMs - a.workMs).slice(0, FLEET.maxCallers)
    this.#given.clear()
    return {
      gateway,
      stampMs: this.grant.stampMs,
      routes,
      bottlenecks: [...this.bottlenecks.values()].map((slots): Report['bottlenecks'][number] =>
        slots.report(elapsedMs),
      ),
      slotless: this.inFlight - sum(routes, ({ inFlight }): number => inFlight),
      usage,
    }
  }

  nowMs(): number {
    return this.#clock.nowMs()
  }

  freeSlot(call: SlotPermit): void {
    if (call.route.calls.delete(call)) this.slotsOf(call.route).inFlight--
    this.#fill()
  }

  finish(call: SlotPermit): void {
    this.inFlight--
    call.route.open--
    this.#lingering.delete(call)
    this.freeSlot(call)
  }

  linger(call: SlotPermit, outcome: Outcome, nowMs: number): boolean {
    const { route } = call
    const slots = this.slotsOf(route)
    const left = outcome === 'abandoned' || outcome === 'timeout'
    if (left && call.waitedMs > Math.max(CALLS.minPatienceMs, nowMs - call.sentMs))
      slots.queueOf(route).countGivenUp(call.standing % LEVELS)
    // Most services finish a call whose client has left. A 503 from a full one frees no worker either.
    if (!route.calls.has(call) || !(left || (outcome === 'rejected' && slots.grant.full))) return false
    const untilMs = call.sentMs + Math.min(route.parkedMs, route.unloadedMs > 0 ? slots.latencyOf(route) : Infinity)
    if (untilMs > nowMs) this.#lingering.set(call, untilMs)
    return untilMs > nowMs
  }

  #routeOf(work: Work, nowMs: number): Route {
    const route = this.routes.find(work)
    route.bottleneckId ??= this.#first.grant.id
    route.requests++
    route.seenMs = nowMs
    this.#active.add(route)
    return route
  }

  #usageOf({ rank }: Route): Usage {
    return this.#usage[rank] as Usage
  }

  #workMs(route: Route): number {
    return Math.max(1, (route.unloadedMs || this.slotsOf(route).grant.unloadedMs) + route.streamMs)
  }

  #mayStart(route: Route, level: number, nowMs: number): boolean {
    if (!this.enforcing) return true
    const slots = this.slotsOf(route)
    const standing = standingOf(route.rank, level)
    return this.inFlight < this.maxShare.ceiling(standing) && (slots.hasSlotFor(standing) || slots.spares(route, nowMs))
  }

  #start(work: Work, route: Route, level: number, nowMs: number): SlotPermit {
    const slots = this.slotsOf(route)
    const call = new SlotPermit(this, route, standingOf(route.rank, level), nowMs, this.grant.stampMs)
    slots.countAdmitted(route, level, nowMs)
    slots.inFlight++
    this.inFlight++
    route.calls.add(call)
    route.countSent(call)
    if (this.grant.gateways > 1 && nowMs - this.#heldMs < QUEUE.contendedMs) {
      const key = `${route.rank}${work.caller.id}`
      const given = this.#given.get(key) ?? { caller: work.caller.id, rank: route.rank, requests: 0, workMs: 0 }
      given.requests++
      given.workMs += this.#workMs(route)
      this.#given.set(key, given)
    }
    return call
  }

  #fill(): void {
    // A waiter's callback may release its slot at once. The loop below then carries on, without recursion.
    if (this.#filling) return
    this.#filling = true
    try {
      for (let next = this.#nextWaiter(); next; next = this.#nextWaiter()) {
        const { work, route, level, sinceMs } = next
        this.slotsOf(route).queueOf(route).remove(next)
        const call = this.#start(work, route, level, this.nowMs())
        call.waitedMs = call.sentMs - sinceMs
        next.onTurn(call)
      }
    } finally {
      this.#filling = false
    }
  }

  /** The best placed of those whose bottleneck has a slot. They compete only under the policy's maximum. */
  #nextWaiter(): Waiter | undefined {
    let best: Waiter | undefined
    let bestStanding = Infinity
    for (const slots of this.bottlenecks.values()) {
      const { next } = slots
      const standing = next ? standingOf(next.route.rank, next.level) : Infinity
      if (standing < bestStanding && (!this.enforcing || slots.hasSlotFor(standing)))
        [best, bestStanding] = [next, standing]
    }
    return best && (!this.enforcing || this.inFlight < this.maxShare.ceiling(bestStanding)) ? best : undefined
  }

  #move(route: Route, before: ReadonlyMap<number, Slots>, to: Slots): void {
    const from = before.get(route.bottleneckId as number) ?? this.slotsOf(route)
    if (from === to) return
    route.bottleneckId = to.grant.id
    from.inFlight -= route.calls.size
    to.inFlight += route.calls.size
    for (const level of from.queueOf(route).levels) {
      for (const waiter of level.toArray())
        if (waiter.route === route && from.queueOf(route).remove(waiter)) to.queueOf(route).add(waiter)
    }
  }

  /** The usage stays, so leaving gains nothing. Only a real wait counts as a loss for the class. */
  #leave(waiter: Waiter): void {
    const { route, sinceMs } = waiter
    const queue = this.slotsOf(route).queueOf(route)
    if (!queue.remove(waiter)) return
    route.open--
    if (this.nowMs() - sinceMs > CALLS.minPatienceMs) queue.countGivenUp(waiter.level)
  }

  #turnAway({ work, route, level, workMs, onTurn }: Waiter, nowMs: number): void {
    route.open--
    this.#usageOf(route).refund(work.caller.id, workMs, nowMs)
    onTurn(this.#refuse(work, route, level, nowMs))
  }

  #refuse(work: Work, route: Route, level: number, nowMs: number): Shed {
    const slots = this.slotsOf(route)
    this.#heldMs = nowMs
    this.#usageOf(route).countRefusal(work.caller.id, nowMs)
    slots.countRefused(route, level)
    return shed('upstream', route.rank, slots.depth)
  }
}
