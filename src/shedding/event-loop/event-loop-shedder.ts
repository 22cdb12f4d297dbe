import type { Clock } from '../../clock.ts'
import { PRIORITIES, RANK } from '../../policy/priority.ts'
import { LEVELS, Usage } from '../queue/usage.ts'
import { shed } from '../shed.ts'
import { EVENT_LOOP } from '../tuning.ts'
import type { Shed, Work } from '../work.ts'

/** Sheds when the gateway's own event loop is the queue: the lowest class first, and in it the heaviest caller. */
export class EventLoopShedder {
  readonly #clock: Clock
  readonly #usage = new Usage()
  /** This window's arrivals by standing: class, then the caller's level of usage. */
  readonly #arrivals = new Float64Array(PRIORITIES.length * LEVELS)
  /** The share of arrivals to admit. */
  #admitted = 1
  /** Standings below this are admitted, and the fraction says how much of the next. */
  #cutoff = Infinity
  #owed = 0
  // Arrivals.
  #sinceSample = 0
  #sinceAdjusted = 0
  #floodPerMs = 0

  #delayMs = 0
  #promptMs = 0
  #lateMs = -Infinity
  #episodeMs = 0
  #adjustedMs = 0

  constructor(clock: Clock) {
    this.#clock = clock
  }

  screen(work: Work): Shed | undefined {
    this.#sinceSample++
    // One late timer starts the count, so that the arrivals are known by the time that the delay is confirmed.
    if (this.#delayMs <= EVENT_LOOP.delayMs && this.#admitted === 1) return undefined
    const nowMs = this.#clock.nowMs()
    const rank = RANK[work.priority]
    // A request that is free of quota still takes the gateway's time.
    const cost = work.endpoint.cost || 1
    const standing = rank * LEVELS + this.#usage.level(work.caller.id, cost, nowMs)
    this.#arrivals[standing] = (this.#arrivals[standing] ?? 0) + 1
    this.#owed += Math.min(1, Math.max(0, standing + 1 - this.#cutoff))
    if (this.#owed >= 1) {
      this.#owed--
      return shed('gateway', rank, 1 / this.#admitted)
    }
    this.#usage.charge(work.caller.id, cost, nowMs)
    return undefined
  }

  /** Takes how late a timer ran. */
  observe(lateMs: number, refusalDelayMs = 0): void {
    const nowMs = this.#clock.nowMs()
    const previousMs = this.#delayMs
    const delayMs = Math.max(
      this.#sinceSample >= EVENT_LOOP.minWaiting ? lateMs : 0,
      Math.min(refusalDelayMs / EVENT_LOOP.refusalDiscount, EVENT_LOOP.criticalDelayMs),
    )
    this.#delayMs = delayMs
    this.#sinceAdjusted += this.#sinceSample
    this.#sinceSample = 0
    if (Math.min(delayMs, previousMs) <= EVENT_LOOP.delayMs) this.#promptMs = nowMs
    if (delayMs > EVENT_LOOP.delayMs) {
      if (nowMs - this.#lateMs > EVENT_LOOP.episodeGapMs) this.#episodeMs = nowMs
      this.#lateMs = nowMs
    }
    if (nowMs - this.#adjustedMs < EVENT_LOOP.windowMs) return

    // A delay that is falling fast is the backlog of a pause, or of a load that has already been cut.
    const waiting = nowMs - this.#promptMs >= EVENT_LOOP.windowMs && delayMs > 0.75 * previousMs
    const arrivalsPerMs = (1 + this.#sinceAdjusted) / (nowMs - this.#adjustedMs)
    if (waiting) {
      this.#floodPerMs = arrivalsPerMs
      this.#adjust(Math.max(0.5, 0.9 * Math.min(1, previousMs / delayMs, (2 * EVENT_LOOP.delayMs) / delayMs)), nowMs)
    } else if (delayMs <= EVENT_LOOP.delayMs) {
      // When a flood ebbs, the same rate admitted is at once a larger share.
      const ebb = arrivalsPerMs < this.#floodPerMs / 2 ? this.#floodPerMs / arrivalsPerMs : 1
      this.#floodPerMs /= ebb
      this.#adjust(
        (this.#lateMs - this.#episodeMs < EVENT_LOOP.burstMs ? EVENT_LOOP.burstRaise : EVENT_LOOP.raise) * ebb,
        nowMs,
      )
    }
  }

  #adjust(factor: number, nowMs: number): void {
    this.#sinceAdjusted = 0
    const criticalToo = this.#cutoff < LEVELS || (factor < 1 && this.#delayMs > EVENT_LOOP.criticalDelayMs)
    const criticalShare = this.#criticalShare()
    const kept = criticalToo ? Math.min(criticalShare, EVENT_LOOP.minCriticalAdmitted) : criticalShare
    this.#admitted = Math.min(1, Math.max(EVENT_LOOP.minAdmitted, kept, this.#admitted * factor))
    this.#cutoff = Math.max(this.#standingAt(this.#admitted), this.#admitted < criticalShare ? 0 : LEVELS)
    this.#arrivals.fill(0)
    this.#adjustedMs = nowMs
  }

  #criticalShare(): number {
    return sum(this.#arrivals.subarray(0, LEVELS)) / Math.max(1, sum(this.#arrivals))
  }

  #standingAt(share: number): number {
    let left = share * sum(this.#arrivals)
    for (const [standing, count] of this.#arrivals.entries()) {
      if (count > left) return standing + left / count
      left -= count
    }
    return Infinity
  }
}

function sum(counts: Float64Array): number {
  return counts.reduce((total, count): number => total + count)
}
