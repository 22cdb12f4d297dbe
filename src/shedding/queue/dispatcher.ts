import type { Clock } from '../../clock.ts'
import { smoothing, sum } from '../average.ts'
import type { Grant, Report } from '../fleet/messages.ts'
import type { Route } from '../measure/route.ts'
import { type SlotKeeper, SlotPermit } from '../measure/slot-permit.ts'
import { shed } from '../shed.ts'
import { CALLS, PACING, QUEUE, TICK_MS } from '../tuning.ts'
import type { Outcome, Shed, Ticket, Work } from '../work.ts'
import { Allotment } from './allotment.ts'
import { Callers } from './callers.ts'
import type { Waiter } from './class-queue.ts'
import { standingOf } from './slots.ts'

/** The level of every caller while usage is not being tracked. */
const NEWCOMER = 1

/** Hands out one upstream's slots on this gateway, within the leader's latest grant. */
export class Dispatcher implements SlotKeeper {
  readonly allotment = new Allotment()
  /** Calls that count towards that maximum: those with a slot, and streams and parked calls too. */
  inFlight = 0
  /** In shadow mode nothing is held back. */
  enforcing = true
  readonly #clock: Clock
  readonly #callers = new Callers()
  /** The routes that the next report covers. */
  readonly #active = new Set<Route>()
  readonly #lingering = new Map<SlotPermit, { readonly doneMs: number; readonly graceMs: number }>()
  #heldMs = -Infinity
  #shedding = false
  #filling = false
  /** The last tick's length, if the event loop made it miss one. Answers may have waited that long to be read. */
  #stalledMs = 0

  constructor(clock: Clock, grant: Grant) {
    this.#clock = clock
    this.apply(grant)
  }

  get idle(): boolean {
    return this.#active.size === 0
  }

  screen(work: Work): Shed | undefined {
    if (!this.#shedding) return undefined
    const nowMs = this.nowMs()
    const route = this.#routeOf(work, nowMs)
    const slots = this.allotment.slotsOf(route)
    const level = this.#callers.of(route.rank).level(work.caller.id, slots.workMsOf(route), nowMs)
    if (slots.placeFor(route, level, nowMs) || this.#mayStart(route, level, nowMs)) return undefined
    slots.countArrived(route)
    slots.countExcess(route, level)
    return this.#refuse(work, route, nowMs)
  }

  acquire(work: Work, onTurn: Waiter['onTurn']): SlotPermit | Shed | Ticket {
    const nowMs = this.nowMs()
    const route = this.#routeOf(work, nowMs)
    const slots = this.allotment.slotsOf(route)
    const queue = slots.queueOf(route)
    const usage = this.#callers.of(route.rank)
    const workMs = slots.workMsOf(route)
    const contended = nowMs - this.#heldMs < QUEUE.contendedMs
    const level = contended ? usage.level(work.caller.id, workMs, nowMs) : NEWCOMER
    const starts = !this.#filling && this.#mayStart(route, level, nowMs)
    const place = starts ? queue : slots.placeFor(route, level, nowMs)
    slots.countArrived(route)
    if (place !== queue) slots.countExcess(route, level)
    if (!place) return this.#refuse(work, route, nowMs)
    if (contended) usage.charge(work.caller.id, workMs, nowMs)
    route.open++
    if (starts) return this.#start(work, route, level, nowMs)

    this.#heldMs = nowMs
    const waiter = { work, route, level, workMs, onTurn, sinceMs: nowMs }
    place.add(waiter)
    return { kind: 'ticket', cancel: (): void => this.#leave(waiter) }
  }

  apply(grant: Grant): void {
    const nowMs = this.nowMs()
    this.allotment.apply(grant)
    if (grant.bottlenecks.some(({ share }): boolean => share.cutoff < Infinity)) this.#heldMs = nowMs
    this.#callers.charge(grant.usage, nowMs)
    this.#fill()
  }

  tick(timeoutMs: number, elapsedMs: number, nowMs: number): void {
    this.#stalledMs = elapsedMs > 2 * TICK_MS ? elapsedMs : 0
    for (const [call, { doneMs, graceMs }] of this.#lingering) {
      // Until a later call has been answered, one that was already late may not even have been started on.
      const queued = this.allotment.slotsOf(call.route).answeredSentMs <= call.sentMs
      if (nowMs >= doneMs + (queued ? graceMs : 0)) call.finish()
    }
    for (const route of this.#active) {
      for (const call of route.calls) {
        if (!this.allotment.slotsOf(route).isParked(route, call.sentMs, nowMs)) break
        this.freeSlot(call as SlotPermit)
      }
    }
    this.allotment.maxShare.account(this.inFlight, elapsedMs, this.allotment.first.grant.unloadedMs)
    const atMax = this.allotment.maxShare.share.cutoff < Infinity
    this.#shedding = false
    for (const slots of this.allotment.bottlenecks.values()) {
      const { full, delivering } = slots.grant
      for (const waiter of slots.tick((full && delivering) || atMax, timeoutMs, elapsedMs, nowMs))
        this.#turnAway(waiter, nowMs)
      this.#shedding ||= slots.classes.some(({ shedding }): boolean => shedding)
    }
    this.#fill()
  }

  report(gateway: string, elapsedMs: number, nowMs: number): Report {
    const routes = [...this.#active].map((route): Report['routes'][number] => {
      const slots = this.allotment.slotsOf(route)
      for (const { standing } of route.calls) slots.demand.count(standing, elapsedMs)
      if (nowMs - this.#heldMs > elapsedMs)
        route.usualInFlight += smoothing(elapsedMs, PACING.usualMemoryMs) * (route.calls.size - route.usualInFlight)
      if (route.open === 0) this.#active.delete(route)
      return route.report(nowMs - this.#stalledMs)
    })
    return {
      gateway,
      stampMs: this.allotment.grant.stampMs,
      routes,
      bottlenecks: [...this.allotment.bottlenecks.values()].map((slots): Report['bottlenecks'][number] =>
        slots.report(elapsedMs, nowMs),
      ),
      slotless: this.inFlight - sum(routes, ({ inFlight }): number => inFlight),
      usage: this.#callers.report(),
    }
  }

  nowMs(): number {
    return this.#clock.nowMs()
  }

  freeSlot(call: SlotPermit): void {
    if (call.route.calls.delete(call)) this.allotment.slotsOf(call.route).countFreed(call)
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
    const slots = this.allotment.slotsOf(route)
    if (outcome === 'answered') slots.answeredSentMs = Math.max(slots.answeredSentMs, call.sentMs)
    const left = outcome === 'abandoned' || outcome === 'timeout'
    if (left && call.waitedMs > Math.max(route.changeOfMindMs, nowMs - call.sentMs))
      slots.queueOf(route).countGivenUp(call.level)
    // Most services finish a call whose client has left. A 503 from a full one frees no worker either.
    const overflowed = outcome === 'rejected' && slots.grant.full && !route.faulty
    if (!route.calls.has(call) || !(left || overflowed)) return false
    const doneMs = call.sentMs + (slots.grant.unloadedMs > 0 ? slots.latencyOf(route) : CALLS.longMs)
    const lingers = doneMs > nowMs || route.unloadedMs > 0
    // A server that streams notices when its client leaves, and drops the call from its queue.
    const wasLate = route.unloadedMs > 0 && route.streamMs === 0 && nowMs - call.sentMs > route.lateMs
    if (lingers) this.#lingering.set(call, { doneMs, graceMs: wasLate ? nowMs - call.sentMs : 0 })
    return lingers
  }

  #routeOf(work: Work, nowMs: number): Route {
    const route = this.allotment.routes.find(work)
    route.bottleneckId ??= this.allotment.first.grant.id
    route.requests++
    route.seenMs = nowMs
    this.#active.add(route)
    return route
  }

  #mayStart(route: Route, level: number, nowMs: number): boolean {
    if (!this.enforcing) return true
    const slots = this.allotment.slotsOf(route)
    const standing = standingOf(route.rank, level)
    return (
      this.inFlight < this.allotment.maxShare.ceiling(standing) &&
      (slots.hasSlotFor(standing) || slots.spares(route, nowMs))
    )
  }

  #start(work: Work, route: Route, level: number, nowMs: number): SlotPermit {
    const slots = this.allotment.slotsOf(route)
    const { stampMs } = this.allotment.grant
    const call = new SlotPermit(this, route, { standing: standingOf(route.rank, level), level, sentMs: nowMs, stampMs })
    slots.countAdmitted(route, call, level, nowMs)
    slots.inFlight++
    this.inFlight++
    route.calls.add(call)
    route.countSent(call)
    if (this.allotment.grant.gateways > 1 && nowMs - this.#heldMs < QUEUE.contendedMs)
      this.#callers.countGiven(work.caller.id, route.rank, slots.workMsOf(route))
    return call
  }

  #fill(): void {
    // A waiter's callback may release its slot at once. The loop below then carries on, without recursion.
    if (this.#filling) return
    this.#filling = true
    try {
      for (let next = this.#nextWaiter(); next; next = this.#nextWaiter()) {
        const { work, route, level, sinceMs } = next
        this.allotment.slotsOf(route).remove(next)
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
    for (const slots of this.allotment.bottlenecks.values()) {
      const { next } = slots
      const standing = next ? standingOf(next.route.rank, next.level) : Infinity
      if (standing < bestStanding && (!this.enforcing || slots.hasSlotFor(standing)))
        [best, bestStanding] = [next, standing]
    }
    if (best && this.enforcing && this.inFlight >= this.allotment.maxShare.ceiling(bestStanding)) return undefined
    if (best) return this.allotment.slotsOf(best.route).overdue.choose(best, this.nowMs())
    for (const { standby, grant } of this.allotment.bottlenecks.values())
      if (grant.full) best ??= standby.next(({ route, level }): boolean => this.#mayStart(route, level, this.nowMs()))
    return best
  }

  /** The usage stays, so leaving gains nothing. Only a real wait counts as a loss for the class. */
  #leave(waiter: Waiter): void {
    const { route, sinceMs } = waiter
    const slots = this.allotment.slotsOf(route)
    const place = slots.remove(waiter)
    if (place) route.open--
    if (place === 'in-turn' && this.nowMs() - sinceMs > route.changeOfMindMs)
      slots.queueOf(route).countGivenUp(waiter.level)
  }

  #turnAway({ work, route, workMs, onTurn }: Waiter, nowMs: number): void {
    route.open--
    this.#callers.of(route.rank).refund(work.caller.id, workMs, nowMs)
    onTurn(this.#refuse(work, route, nowMs))
  }

  #refuse(work: Work, route: Route, nowMs: number): Shed {
    const slots = this.allotment.slotsOf(route)
    this.#heldMs = nowMs
    this.#callers.of(route.rank).countRefusal(work.caller.id, slots.workMsOf(route), nowMs)
    return shed('upstream', route.rank, slots.depth)
  }
}
