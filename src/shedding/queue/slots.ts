import { PRIORITIES } from '../../policy/priority.ts'
import { smoothing, sum } from '../average.ts'
import { LocalShare } from '../fleet/local-share.ts'
import type { BottleneckGrant, Demand, Report } from '../fleet/messages.ts'
import type { Call, Route } from '../measure/route.ts'
import { CALLS, LIMIT, PACING, QUEUE } from '../tuning.ts'
import { ClassQueue, type Waiter } from './class-queue.ts'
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
  /** Offered ÷ admitted load. */
  depth = 1
  readonly share = new LocalShare()
  readonly classes = PRIORITIES.map((): ClassQueue => new ClassQueue())
  readonly standby = new Standby()
  /** By standing: the slots that are in use or have been refused, now and on average. */
  readonly #used = new Float64Array(PRIORITIES.length * LEVELS)
  readonly #meanUsed = new Float64Array(PRIORITIES.length * LEVELS)
  #refusedMs = 0
  readonly #spare = new SpareSlots()
  /** How long slots have lately gone unwanted while a class was being shed. */
  #idleMs = 0

  constructor(grant: BottleneckGrant) {
    this.grant = grant
  }

  get queued(): number {
    return this.standby.size + sum(this.classes, ({ size }): number => size)
  }

  get next(): Waiter | undefined {
    for (const queue of this.classes) if (queue.size > 0) return queue.next
    return undefined
  }

  queueOf({ rank }: Route): ClassQueue {
    return this.classes[rank] as ClassQueue
  }

  /** Returns whether it was still waiting. */
  remove(waiter: Waiter): boolean {
    return this.queueOf(waiter.route).remove(waiter) || this.standby.queueOf(waiter.route).remove(waiter)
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

  /** Whether a request may pass the limit, because its route may have nothing to do with the queue. */
  spares(route: Route, nowMs: number): boolean {
    const { full, state } = this.grant
    if (state === 'stalled' || (state === 'probing' && !full)) return false
    const latencyMs = this.latencyOf(route)
    if (full) return this.#spare.allows(route, latencyMs, nowMs) || this.#spare.hasScoutFor(route, latencyMs, nowMs)
    const ceiling = this.share.ceiling(0)
    return route.calls.size < 1 + PACING.reserve * route.usualInFlight && this.inFlight < PACING.reserve * ceiling
  }

  countAdmitted(route: Route, call: Call, level: number, nowMs: number): void {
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

  countRefused(route: Route, level: number): void {
    const slotMs = this.latencyOf(route)
    this.queueOf(route).lost.add(1)
    this.countUse(standingOf(route.rank, level), slotMs)
    this.#refusedMs += slotMs
  }

  countUse(standing: number, slotMs: number): void {
    this.#used[standing] = (this.#used[standing] ?? 0) + slotMs
  }

  /**
   * Decides which classes are shed, and takes out the requests that have waited too long. `full` says that the limit
   * is known to be needed. Until then everyone waits, which costs nothing if the suspicion is wrong.
   */
  tick(full: boolean, timeoutMs: number, elapsedMs: number, nowMs: number): Waiter[] {
    const latencyMs = this.grant.unloadedMs + this.grant.delayMs
    // Bursts that are refused leave the service idle between them, unless the queue is long enough to fill that time.
    const idle = this.grant.share.cutoff === Infinity && this.classes.some(({ shedding }): boolean => shedding)
    this.#idleMs = this.#idleMs * (1 - smoothing(elapsedMs, QUEUE.memoryMs)) + (idle ? elapsedMs : 0)
    const shortWaitMs = Math.max(QUEUE.shortWaitMs, this.grant.unloadedMs / 2) + this.#idleMs
    for (const queue of this.classes) queue.closeTick(elapsedMs, 4 * shortWaitMs, nowMs)
    const admittedPerMs = sum(this.classes, ({ admitted }): number => admitted.perMs)
    const lostPerMs = sum(this.classes, ({ lost }): number => lost.perMs)
    this.depth = lostPerMs > 0 ? 1 + lostPerMs / admittedPerMs : 1
    this.share.account(this.inFlight, elapsedMs, latencyMs)
    // Nothing goes ahead of critical requests that are being held back.
    this.#spare.tick(this.#waiting(nowMs).includes(0) ? 0 : this.grant.share.slots, elapsedMs, latencyMs)

    return this.classes.flatMap((queue): Waiter[] => {
      const { admitted, lost } = queue
      const growing = queue.isGrowing(nowMs)
      const losing = lost.perMs > QUEUE.lostShare * admitted.perMs
      queue.shedding = queue.hasKeptLosing(losing, nowMs) && full && (growing || queue.shedding)
      queue.newestFirst = losing && growing && !queue.shedding
      queue.room = 2 + admitted.perMs * shortWaitMs
      return queue.takeExpired(2 * shortWaitMs, timeoutMs, nowMs)
    })
  }

  report(elapsedMs: number, nowMs: number): Report['bottlenecks'][number] {
    const demand: Demand = []
    const share = smoothing(elapsedMs, Math.max(QUEUE.shortWaitMs, this.grant.unloadedMs))
    for (let standing = 0; standing < this.#used.length; standing++) {
      const mean = this.#meanUsed[standing] ?? 0
      const used = mean + share * ((this.#used[standing] ?? 0) / elapsedMs - mean)
      const slots = used + (this.classes[Math.floor(standing / LEVELS)]?.levels[standing % LEVELS]?.length ?? 0)
      this.#meanUsed[standing] = used
      if (slots > 0.001) demand.push({ standing, slots })
    }
    const unmet = this.queued - this.standby.size + this.#refusedMs / elapsedMs
    this.#used.fill(0)
    this.#refusedMs = 0
    return { id: this.grant.id, demand, unmet, waiting: this.#waiting(nowMs) }
  }

  /** The ranks of the classes that are being shed, or have waited for more than a moment. */
  #waiting(nowMs: number): number[] {
    return this.classes.flatMap((queue, rank): number[] =>
      queue.shedding || (queue.size > 0 && nowMs - queue.oldestSinceMs > QUEUE.shortWaitMs) ? [rank] : [],
    )
  }
}
