import { type Node, Yallist } from 'yallist'
import { Rate } from '../average.ts'
import type { Route } from '../measure/route.ts'
import { QUEUE } from '../tuning.ts'
import type { Permit, Shed, Work } from '../work.ts'
import { LEVELS } from './usage.ts'

export interface Waiter {
  readonly work: Work
  readonly route: Route
  readonly level: number
  /** What its caller has been charged for it. */
  readonly workMs: number
  readonly sinceMs: number
  readonly onTurn: (answer: Permit | Shed) => void
}

/** One class's requests that wait at one bottleneck, by their callers' level and then in order of arrival. */
export class ClassQueue {
  readonly arrived = new Rate()
  readonly admitted = new Rate()
  /** Requests that were refused, or whose clients gave up waiting. */
  readonly lost = new Rate()
  /** Whether demand stands above what the class is given, so that waiting would only delay the refusals. */
  shedding = false
  /** Whether clients are giving up. The oldest requests are then about to, and the newest are worth a slot. */
  newestFirst = false
  size = 0
  readonly levels = Array.from({ length: LEVELS }, (): Yallist<Waiter> => new Yallist())
  readonly #nodes = new Map<Waiter, Node<Waiter>>()
  /** A bit for each level that has waiters. */
  #occupied = 0
  /** The shortest timeout of any waiter since it was last empty. */
  #leastTimeoutMs = Infinity
  /** While shedding, how many may be ahead of a request. */
  room = 1
  /** Arrivals less admissions since it last clearly grew, whatever became of them. */
  #excess = 0
  #grewMs = -Infinity
  /** The latest stretch in which it has been losing requests, and how long those had waited. */
  #loss: { readonly sinceMs: number; readonly patienceMs: number; lastMs: number } | undefined
  /** The heaviest level that has lately had a slot. */
  #margin = { level: 0, atMs: 0 }

  /** Whether more still arrives than is admitted. After a burst it does not, however long the queue. */
  isGrowing(nowMs: number): boolean {
    return this.size > 0 && nowMs - this.#grewMs < Math.max(QUEUE.growthMs, this.waitMs(nowMs) / 4)
  }

  /**
   * Call it at each tick. A loss that is over sooner than clients wait was a burst, which most of them can sit out.
   * The fewer of them get a slot, the less there is to wait for. `backlogMs` is their wait with no gateway. While they
   * would sit that out, the loss comes from the order of classes alone.
   */
  hasKeptLosing(losing: boolean, backlogMs: number, nowMs: number): boolean {
    if (losing) this.#loss ??= { sinceMs: nowMs, lastMs: nowMs, patienceMs: this.waitMs(nowMs) }
    const loss = this.#loss
    if (!loss) return false
    if (losing) loss.lastMs = nowMs
    else if (nowMs - loss.lastMs > QUEUE.memoryMs + loss.patienceMs) this.#loss = undefined
    const admittedShare = this.admitted.perMs / (this.admitted.perMs + this.lost.perMs)
    return losing && nowMs - loss.sinceMs >= admittedShare * loss.patienceMs && backlogMs >= loss.patienceMs
  }

  get next(): Waiter | undefined {
    const level = this.levels[31 - Math.clz32(this.#occupied & -this.#occupied)]
    return (this.newestFirst ? level?.tail : level?.head)?.value
  }

  get oldest(): Waiter | undefined {
    let oldest: Waiter | undefined
    for (const { head } of this.size > 0 ? this.levels : [])
      if (head && head.value.sinceMs < (oldest?.sinceMs ?? Infinity)) oldest = head.value
    return oldest
  }

  /** How long its oldest request has waited. */
  waitMs(nowMs: number): number {
    return nowMs - (this.oldest?.sinceMs ?? nowMs)
  }

  /** Whether it has been losing requests lately. */
  get hasLost(): boolean {
    return this.#loss !== undefined
  }

  /** Callers lighter than some who still get slots are not the excess, and wait as long as they need. */
  #isShed(level: number): boolean {
    return this.shedding && level >= this.#margin.level
  }

  countArrived(): void {
    this.arrived.add(1)
    this.#excess++
  }

  countAdmitted(level: number, nowMs: number): void {
    this.#excess = Math.max(0, this.#excess - 1)
    this.admitted.add(1)
    if (level >= this.#margin.level || nowMs - this.#margin.atMs > QUEUE.memoryMs) this.#margin = { level, atMs: nowMs }
  }

  countGivenUp(level: number): void {
    this.lost.add(1)
    this.#margin.level = Math.min(this.#margin.level, level)
  }

  closeTick(elapsedMs: number, memoryMs: number, nowMs: number): void {
    for (const rate of [this.arrived, this.admitted, this.lost]) rate.close(elapsedMs, memoryMs)
    if (this.size === 0) this.#excess = 0
    // A queue's length strays by about its square root by chance.
    if (this.#excess > Math.max(Math.sqrt(this.size), this.size / 8)) [this.#excess, this.#grewMs] = [0, nowMs]
  }

  /** Only lighter callers are ahead of a request, so one caller's flood takes no room from the others. */
  hasRoomFor(level: number): boolean {
    const short = this.#isShed(level)
    if (!short && this.size < QUEUE.maxWaiting) return true
    let ahead = 0
    for (let each = 0; each <= level; each++) ahead += this.levels[each]?.length ?? 0
    return ahead < Math.min(short ? this.room : Infinity, QUEUE.maxWaiting / 2) && this.size < 2 * QUEUE.maxWaiting
  }

  add(waiter: Waiter): void {
    const level = this.levels[waiter.level] as Yallist<Waiter>
    this.#leastTimeoutMs = Math.min(this.size > 0 ? this.#leastTimeoutMs : Infinity, waiter.work.timeoutMs ?? Infinity)
    level.push(waiter)
    this.#nodes.set(waiter, level.tail as Node<Waiter>)
    this.#occupied |= 1 << waiter.level
    this.size++
  }

  /** Returns whether it was still waiting. */
  remove(waiter: Waiter): boolean {
    const level = this.levels[waiter.level]
    const node = this.#nodes.get(waiter)
    if (!level || !node) return false
    level.removeNode(node)
    this.#nodes.delete(waiter)
    if (level.length === 0) this.#occupied &= ~(1 << waiter.level)
    this.size--
    return true
  }

  take(test: (waiter: Waiter) => boolean): Waiter[] {
    return [...this.#nodes.keys()].filter((waiter): boolean => test(waiter) && this.remove(waiter))
  }

  /** Takes those who have waited too long, which is sooner for those being shed. */
  takeExpired(shortMs: number, longMs: number, nowMs: number): Waiter[] {
    const taken: Waiter[] = []
    for (const [index, level] of this.size > 0 ? this.levels.entries() : []) {
      const mostMs = this.#isShed(index) ? shortMs : Infinity
      const sinceMs = nowMs - Math.min(mostMs, longMs, this.#leastTimeoutMs)
      for (let node = level.head; node && node.value.sinceMs < sinceMs; node = node.next) {
        const { value: waiter } = node
        if (waiter.sinceMs < nowMs - Math.min(mostMs, waiter.work.timeoutMs ?? longMs)) taken.push(waiter)
      }
    }
    for (const waiter of taken) this.remove(waiter)
    return taken
  }
}
