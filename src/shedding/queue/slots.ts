import { PRIORITIES } from '../../policy/priority.ts'
import { smoothing, sum } from '../average.ts'
import { LocalShare } from '../fleet/local-share.ts'
import type { BottleneckGrant, Report } from '../fleet/messages.ts'
import type { Call, Route } from '../measure/route.ts'
import { CALLS, LIMIT, PACING, PROBE, QUEUE } from '../tuning.ts'
import { Backlog } from './backlog.ts'
import { ClassQueue, type Waiter } from './class-queue.ts'
import { DemandMeter } from './demand-meter.ts'
import { Overdue } from './overdue.ts'
import { SpareSlots } from './spare-slots.ts'
import { Standby } from './standby.ts'
import { LEVELS } from './usage.ts'

export function standingOf(rank: number, level: number): number {
  return rank * LEVELS + level
}

/** One bottleneck on this gateway: its calls in flight, who waits for the next slot, and who may not wait. */
export class Slots {
  grant: BottleneckGrant
  inFlight = 0
  /** When the latest call to be answered was sent. */
  answeredSentMs = -Infinity
  /** A route that was placed before this has been idle, and may have moved since. */
  placedSinceMs = -Infinity
  /** Offered ÷ admitted load. */
  depth = 1
  readonly share = new LocalShare()
  readonly classes = PRIORITIES.map((): ClassQueue => new ClassQueue())
  readonly standby: Standby = new Standby((route, nowMs): boolean => this.#isInDoubt(route, nowMs))
  readonly overdue = new Overdue(this.classes)
  readonly demand = new DemandMeter()
  #excessMs = 0
  /** When its latest call was sent. */
  #sentMs = -Infinity
  readonly #backlog = new Backlog()
  readonly #spare = new SpareSlots()
  /** How long slots have lately gone unwanted while a class was being shed. */
  #idleMs = 0

  constructor(grant: BottleneckGrant) {
    this.grant = grant
  }

  get queued(): number {
    return this.standby.size + this.#inTurn
  }

  get next(): Waiter | undefined {
    for (const queue of this.classes) if (queue.size > 0) return queue.next
    return undefined
  }

  queueOf({ rank }: Route): ClassQueue {
    return this.classes[rank] as ClassQueue
  }

  /** Where a request can wait, if anywhere. */
  placeFor(route: Route, level: number, nowMs: number): ClassQueue | undefined {
    const queue = this.queueOf(route)
    return queue.hasRoomFor(level) ? queue : this.standby.placeFor(route, level, nowMs)
  }

  /** Returns where it was waiting, if it still was. */
  remove(waiter: Waiter): 'in-turn' | 'standby' | undefined {
    if (this.queueOf(waiter.route).remove(waiter)) return 'in-turn'
    return this.standby.queueOf(waiter.route).remove(waiter) ? 'standby' : undefined
  }

  /** Moves a route to another bottleneck, with its calls and its waiting requests. */
  handOver(route: Route, to: Slots): void {
    route.bottleneckId = to.grant.id
    if (to === this) return
    for (const call of route.calls) this.countFreed(call)
    to.inFlight += route.calls.size
    for (const queue of [this.standby.queueOf(route), this.queueOf(route)])
      for (const waiter of queue.take((each): boolean => each.route === route)) to.queueOf(route).add(waiter)
  }

  latencyOf(route: Route): number {
    return Math.max(1, (route.unloadedMs || this.grant.unloadedMs) + this.grant.delayMs)
  }

  /** Whether a call is too old to be in a queue that the limit allows. With nothing to compare it with, it never is. */
  isParked(route: Route, sentMs: number, nowMs: number): boolean {
    const unloadedMs = route.unloadedMs || this.grant.unloadedMs
    if (unloadedMs === 0) return false
    // Only a new call can show that a stall is over. They thin out, so that even a very slow service drains.
    const stalledMs = Math.max(PACING.gain * unloadedMs, LIMIT.stalledShare * (nowMs - this.answeredSentMs))
    if (this.grant.state === 'stalled' && nowMs - sentMs > stalledMs) return true
    const oldMs = Math.max(CALLS.longMs, CALLS.parkedLatencies * this.latencyOf(route))
    // A suspected queue may be longer than its answers have shown, unless a later call has been answered.
    const mayQueue = !this.grant.full && this.grant.state !== 'open' && this.answeredSentMs <= sentMs
    return nowMs - sentMs > (mayQueue ? PACING.gain * oldMs : oldMs)
  }

  hasSlotFor(standing: number): boolean {
    return this.inFlight < this.share.ceiling(standing)
  }

  /** Whether a request may pass the limit, because its route may be outside the queue or the queue may have gone. */
  spares(route: Route, nowMs: number): boolean {
    const { full, state } = this.grant
    if (state === 'stalled') return false
    const latencyMs = this.latencyOf(route)
    const ceiling = this.share.ceiling(0)
    // Long calls take seconds to drain. Meanwhile only a call with a baseline can show that the delay has gone.
    if (state === 'probing' && !full)
      return (
        route.unloadedMs > 0 && this.inFlight > ceiling && nowMs - this.#sentMs > Math.max(PROBE.maxGapMs, latencyMs)
      )
    if (full) return this.#spare.allows(route, latencyMs, nowMs) || this.#spare.hasScoutFor(route, latencyMs, nowMs)
    return route.calls.size < 1 + PACING.reserve * route.usualInFlight && this.inFlight < PACING.reserve * ceiling
  }

  workMsOf(route: Route): number {
    return Math.max(1, (route.unloadedMs || this.grant.unloadedMs) + route.streamMs)
  }

  countArrived(route: Route): void {
    this.queueOf(route).countArrived()
    this.#backlog.countArrived(this.workMsOf(route))
  }

  countAdmitted(route: Route, call: Call, level: number, nowMs: number): void {
    this.#sentMs = nowMs
    this.#backlog.countAdmitted(this.workMsOf(route))
    const spared = !this.hasSlotFor(standingOf(route.rank, level))
    this.queueOf(route).countAdmitted(spared ? 0 : level, nowMs)
    if (!spared) this.#spare.countInTurn()
    else if (this.grant.full) this.#spare.countAhead(route, call, this.latencyOf(route))
    if (!this.grant.full) route.scoutGapMs = 0
  }

  countFreed(call: Call): void {
    this.inFlight--
    this.#spare.countFreed(call)
  }

  /** Counts a request that its class has no room for, whether it is refused or goes on standby. */
  countExcess(route: Route, level: number): void {
    const slotMs = this.latencyOf(route)
    this.queueOf(route).lost.add(1)
    this.demand.count(standingOf(route.rank, level), slotMs)
    this.#excessMs += slotMs
  }

  /**
   * Decides which classes are shed, and takes out the requests that are to be refused. `full` says that the limit
   * is known to be needed. Until then everyone waits, which costs nothing if the suspicion is wrong.
   */
  tick(full: boolean, timeoutMs: number, elapsedMs: number, nowMs: number): Waiter[] {
    const latencyMs = this.grant.unloadedMs + this.grant.delayMs
    // Bursts that are refused leave the service idle between them, unless the queue is long enough to fill that time.
    const idle = this.grant.share.cutoff === Infinity && this.classes.some(({ shedding }): boolean => shedding)
    this.#idleMs = this.#idleMs * (1 - smoothing(elapsedMs, QUEUE.memoryMs)) + (idle ? elapsedMs : 0)
    const shortWaitMs = Math.max(QUEUE.shortWaitMs, this.grant.unloadedMs / 2) + this.#idleMs
    for (const queue of this.classes) queue.closeTick(elapsedMs, 4 * shortWaitMs, nowMs)
    this.#backlog.closeTick(
      this.classes.every(({ size, hasLost }): boolean => size === 0 && !hasLost),
      elapsedMs,
      4 * shortWaitMs,
    )
    // During a search the wait is the gateway's own doing, and the highest classes show best what the service can take.
    this.overdue.tick(full || this.grant.full ? this.#backlog.waitMs : Infinity, elapsedMs, nowMs)
    const admittedPerMs = sum(this.classes, ({ admitted }): number => admitted.perMs)
    const lostPerMs = sum(this.classes, ({ lost }): number => lost.perMs)
    this.depth = lostPerMs > 0 ? 1 + lostPerMs / admittedPerMs : 1
    this.share.account(this.inFlight, elapsedMs, latencyMs)
    // Nothing goes ahead of critical requests that are being held back.
    this.#spare.tick(this.#waiting(nowMs).includes(0) ? 0 : this.grant.share.slots, elapsedMs, latencyMs)

    const expired = this.classes.flatMap((queue): Waiter[] => {
      const { admitted, lost } = queue
      const growing = queue.isGrowing(nowMs)
      const losing = lost.perMs > QUEUE.lostShare * admitted.perMs
      queue.shedding = queue.hasKeptLosing(losing, this.#backlog.waitMs, nowMs) && full && (growing || queue.shedding)
      queue.newestFirst = losing && growing && !queue.shedding
      queue.room = 2 + admitted.perMs * shortWaitMs
      return queue.takeExpired(2 * shortWaitMs, timeoutMs, nowMs)
    })
    return [...this.#putOnStandby(expired, nowMs), ...this.#expireStandby(timeoutMs, nowMs)]
  }

  report(elapsedMs: number, nowMs: number): Report['bottlenecks'][number] {
    const demand = this.demand.report(this.classes, elapsedMs, Math.max(QUEUE.shortWaitMs, this.grant.unloadedMs))
    const unmet = this.#inTurn + this.#excessMs / elapsedMs
    this.#excessMs = 0
    return { id: this.grant.id, demand, unmet, waiting: this.#waiting(nowMs), backlogMs: this.#backlog.waitMs || 0 }
  }

  get #inTurn(): number {
    return sum(this.classes, ({ size }): number => size)
  }

  /** Whether it may not be behind the queue that is being shed. */
  #isInDoubt(route: Route, nowMs: number): boolean {
    if (!this.grant.full || route.mayBeLong(this.latencyOf(route), nowMs)) return false
    return route.undecided || route.placedMs < this.placedSinceMs
  }

  /** Returns those that it does not take. */
  #putOnStandby(waiters: readonly Waiter[], nowMs: number): Waiter[] {
    return waiters.filter((waiter): boolean => {
      this.countExcess(waiter.route, waiter.level)
      const standby = this.standby.placeFor(waiter.route, waiter.level, nowMs)
      standby?.add(waiter)
      return !standby
    })
  }

  #expireStandby(timeoutMs: number, nowMs: number): Waiter[] {
    const expired = this.standby.takeExpired(timeoutMs, nowMs)
    if (this.grant.full) return expired
    // With no known limit, everyone waits in turn again.
    for (const waiter of expired) this.queueOf(waiter.route).add(waiter)
    return []
  }

  /** The ranks of the classes that are being shed, or have waited for more than a moment. */
  #waiting(nowMs: number): number[] {
    return this.classes.flatMap((queue, rank): number[] =>
      queue.shedding || queue.waitMs(nowMs) > QUEUE.shortWaitMs ? [rank] : [],
    )
  }
}
