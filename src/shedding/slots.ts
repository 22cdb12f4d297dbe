import type { Clock } from '../clock.ts'
import { PRIORITIES, RANK } from '../policy/priority.ts'
import { smoothing } from './average.ts'
import { ClassQueue, type Waiter } from './class-queue.ts'
import { shed } from './shed.ts'
import type { Permit, Shed, Ticket, Work } from './work.ts'

/** A request may wait this many latencies for a slot, within these bounds. A critical one may wait twice that. */
const PATIENCE_LATENCIES = 4
const MIN_PATIENCE_MS = 500
const MAX_PATIENCE_MS = 30_000
/** While a class loses more than this share, the classes below it may not queue. */
const LOSING = 0.1
/** Refusals are forgotten once they have faded to this many in a request's patience. */
const FORGOTTEN_REFUSALS = 0.01
/** Usage is tracked for this long after the limit last held a request back. Before that it would be wasted work. */
const CONTENDED_MS = 5000

class ClassSlots extends ClassQueue {
  /** The class may start a request while fewer than this are in flight in all. Never more than the class above. */
  ceiling = Infinity
  inFlight = 0
  meanInFlight = 0
}

/** Decides who gets each of one upstream's slots on this gateway. */
export class Slots {
  inFlight = 0
  /** When the limit last held a request back. */
  boundMs = -Infinity
  refusedMs = -Infinity
  readonly #classes = PRIORITIES.map((): ClassSlots => new ClassSlots())
  readonly #clock: Clock
  readonly #issue: (work: Work, nowMs: number) => Permit
  /** Offered ÷ admitted. */
  #depth = 1
  #filling = false

  /** `issue` makes the permit for a slot just taken, and owes one call of `free`. */
  constructor(clock: Clock, issue: (work: Work, nowMs: number) => Permit) {
    this.#clock = clock
    this.#issue = issue
  }

  get queued(): number {
    return this.#classes.reduce((sum, { size }): number => sum + size, 0)
  }

  screen(work: Work): Shed | undefined {
    const own = this.#classOf(RANK[work.priority])
    if (own.size < own.room || this.inFlight < own.ceiling) return undefined
    const nowMs = this.#clock.nowMs()
    const level = own.usage.level(work, nowMs)
    if (level < own.heaviestLevel || own.hasRoomFor(level, own.size)) return undefined
    return this.#refuse(work, level, nowMs)
  }

  acquire(work: Work, onTurn: Waiter['onTurn']): Permit | Shed | Ticket {
    const refusal = this.screen(work)
    if (refusal) return refusal
    const own = this.#classOf(RANK[work.priority])
    const nowMs = this.#clock.nowMs()
    if (this.inFlight < own.ceiling && !this.#filling) {
      if (nowMs - this.boundMs < CONTENDED_MS) own.usage.charge(work, nowMs)
      return this.#take(work, nowMs)
    }

    this.boundMs = nowMs
    const waiter = { work, onTurn, sinceMs: nowMs, level: own.usage.level(work, nowMs) }
    own.usage.charge(work, nowMs)
    const pushedOut = waiter.level < own.heaviestLevel ? own.takeExcess(1) : undefined
    own.add(waiter)
    if (pushedOut) this.#turnAway(pushedOut, nowMs)
    return {
      kind: 'ticket',
      cancel: (): void => {
        // The usage stays, so leaving gains nothing. Only a real wait counts as a loss for the class.
        if (own.remove(waiter) && this.#clock.nowMs() - nowMs > MIN_PATIENCE_MS / 2) own.refused.add(1)
      },
    }
  }

  free(rank: number): void {
    this.inFlight--
    this.#classOf(rank).inFlight--
    this.#fill()
  }

  setCeilings(ceilings: readonly number[]): void {
    for (const [rank, own] of this.#classes.entries()) own.ceiling = ceilings[rank] ?? 0
    this.#fill()
  }

  /** Closes an interval: updates the rates, then turns away those who have waited too long or have no room. */
  tick(elapsedMs: number, latencyMs: number, nowMs: number): void {
    const patienceMs = Math.min(MAX_PATIENCE_MS, Math.max(MIN_PATIENCE_MS, PATIENCE_LATENCIES * latencyMs))
    const weight = smoothing(elapsedMs, patienceMs)
    let admitted = 0
    let refused = 0
    let higherLosing = false
    for (const own of this.#classes) {
      own.admitted.close(elapsedMs, weight)
      own.refused.close(elapsedMs, weight)
      // Idle slots show that the excess has gone, and the next burst deserves a full queue.
      if (this.inFlight + 1 < own.ceiling / 2) own.refused.perMs /= 2
      // Both rates of a class that has gone quiet fade alike, so its loss would stand for ever.
      if (own.refused.perMs * patienceMs < FORGOTTEN_REFUSALS) own.refused.perMs = 0
      own.meanInFlight += smoothing(elapsedMs, Math.max(100, latencyMs)) * (own.inFlight - own.meanInFlight)
      admitted += own.admitted.perMs
      refused += own.refused.perMs
      own.resize(patienceMs, latencyMs)
      if (higherLosing) own.room = 0
      higherLosing ||= own.loss > LOSING
      if (own.size > 0) this.boundMs = nowMs
      for (const waiter of own.takeOlderThan(nowMs - patienceMs * (own === this.#classes[0] ? 2 : 1)))
        this.#turnAway(waiter, nowMs)
      for (let excess = own.takeExcess(0); excess; excess = own.takeExcess(0)) this.#turnAway(excess, nowMs)
    }
    this.#depth = refused > 0 ? 1 + refused / admitted : 1
  }

  /** The slots that each class would use if it had its way. */
  demand(latencyMs: number): number[] {
    return this.#classes.map((own): number => own.meanInFlight + own.size + own.refused.perMs * latencyMs)
  }

  /** Each class's arrivals a millisecond. */
  offered(): number[] {
    return this.#classes.map((own): number => own.admitted.perMs + own.refused.perMs)
  }

  #fill(): void {
    // A waiter's callback may release its slot at once. The loop below then carries on, without recursion.
    if (this.#filling) return
    this.#filling = true
    try {
      for (let next = this.#nextWaiter(); next; next = this.#nextWaiter()) {
        next.onTurn(this.#take(next.work, this.#clock.nowMs()))
      }
    } finally {
      this.#filling = false
    }
  }

  #nextWaiter(): Waiter | undefined {
    for (const own of this.#classes)
      if (own.size > 0) return this.inFlight < own.ceiling ? own.takeLightest() : undefined
    return undefined
  }

  #take(work: Work, nowMs: number): Permit {
    const own = this.#classOf(RANK[work.priority])
    this.inFlight++
    own.inFlight++
    own.admitted.add(1)
    return this.#issue(work, nowMs)
  }

  #turnAway({ work, level, onTurn }: Waiter, nowMs: number): void {
    this.#classOf(RANK[work.priority]).usage.refund(work, nowMs)
    onTurn(this.#refuse(work, level, nowMs))
  }

  #refuse(work: Work, level: number, nowMs: number): Shed {
    this.boundMs = this.refusedMs = nowMs
    const rank = RANK[work.priority]
    this.#classOf(rank).countRefusal(level)
    return shed('upstream', rank, this.#depth)
  }

  #classOf(rank: number): ClassSlots {
    return this.#classes[rank] as ClassSlots
  }
}
