import type { Clock } from '../clock.ts'
import { PRIORITIES, RANK } from '../policy/priority.ts'
import { shed } from './shed.ts'
import { LEVELS, Usage } from './usage.ts'
import type { Shed, Work } from './work.ts'

/** Requests are waiting once every timer for `WINDOW_MS` has run this late. One pause does not count. */
const DELAY_MS = 40
const WINDOW_MS = 100
/** Critical requests are shed only once the delay has passed this. */
const CRITICAL_DELAY_MS = 200
/** A late timer with fewer arrivals than this behind it shows a starved process, which shedding would not help. */
const MIN_WAITING = 16
/** A refused connection's rest counts as a delay this many times shorter, and never against critical requests. */
const REFUSAL_DISCOUNT = 3
const LATE_MEMORY_MS = 300
/** Each prompt window admits this much more, and the second after a delay that lasted less than `BURST_MS`. */
const RAISE = 1.04
const BURST_RAISE = 1.3
const BURST_MS = 700
/** Delays with less than this between them are one episode. */
const EPISODE_GAP_MS = 5000
const MIN_ADMITTED = 0.02
/** Critical requests are never cut below this share of arrivals. By then refusing is the work, and more would not help. */
const MIN_CRITICAL_ADMITTED = 0.15

/** Sheds when the gateway's own event loop is the queue: the lowest class first, and in it the heaviest caller. */
export class Saturation {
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

  /** Whether requests have lately been waiting on the event loop. */
  get late(): boolean {
    return this.#clock.nowMs() - this.#lateMs < LATE_MEMORY_MS
  }

  screen(work: Work): Shed | undefined {
    this.#sinceSample++
    // One late timer starts the count, so that the arrivals are known by the time that the delay is confirmed.
    if (this.#delayMs <= DELAY_MS && this.#admitted === 1) return undefined
    const nowMs = this.#clock.nowMs()
    const rank = RANK[work.priority]
    const standing = rank * LEVELS + this.#usage.level(work, nowMs)
    this.#arrivals[standing] = (this.#arrivals[standing] ?? 0) + 1
    this.#owed += Math.min(1, Math.max(0, standing + 1 - this.#cutoff))
    if (this.#owed >= 1) {
      this.#owed--
      return shed('gateway', rank, 1 / this.#admitted)
    }
    this.#usage.charge(work, nowMs)
    return undefined
  }

  /** Takes how late a timer ran. */
  observe(lateMs: number, refusalDelayMs = 0): void {
    const nowMs = this.#clock.nowMs()
    const previousMs = this.#delayMs
    const delayMs = Math.max(
      this.#sinceSample >= MIN_WAITING ? lateMs : 0,
      Math.min(refusalDelayMs / REFUSAL_DISCOUNT, CRITICAL_DELAY_MS),
    )
    this.#delayMs = delayMs
    this.#sinceAdjusted += this.#sinceSample
    this.#sinceSample = 0
    if (Math.min(delayMs, previousMs) <= DELAY_MS) this.#promptMs = nowMs
    if (delayMs > DELAY_MS) {
      if (nowMs - this.#lateMs > EPISODE_GAP_MS) this.#episodeMs = nowMs
      this.#lateMs = nowMs
    }
    if (nowMs - this.#adjustedMs < WINDOW_MS) return

    // A delay that is falling fast is the backlog of a pause, or of a load that has already been cut.
    const waiting = nowMs - this.#promptMs >= WINDOW_MS && delayMs > 0.75 * previousMs
    const arrivalsPerMs = (1 + this.#sinceAdjusted) / (nowMs - this.#adjustedMs)
    if (waiting) {
      this.#floodPerMs = arrivalsPerMs
      this.#adjust(Math.max(0.5, 0.9 * Math.min(1, previousMs / delayMs, (2 * DELAY_MS) / delayMs)), nowMs)
    } else if (delayMs <= DELAY_MS) {
      // When a flood ebbs, the same rate admitted is at once a larger share.
      const ebb = arrivalsPerMs < this.#floodPerMs / 2 ? this.#floodPerMs / arrivalsPerMs : 1
      this.#floodPerMs /= ebb
      this.#adjust((this.#lateMs - this.#episodeMs < BURST_MS ? BURST_RAISE : RAISE) * ebb, nowMs)
    }
  }

  #adjust(factor: number, nowMs: number): void {
    this.#sinceAdjusted = 0
    const criticalToo = this.#cutoff < LEVELS || (factor < 1 && this.#delayMs > CRITICAL_DELAY_MS)
    const criticalShare = this.#criticalShare()
    const kept = criticalToo ? Math.min(criticalShare, MIN_CRITICAL_ADMITTED) : criticalShare
    this.#admitted = Math.min(1, Math.max(MIN_ADMITTED, kept, this.#admitted * factor))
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
