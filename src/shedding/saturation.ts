import type { Clock } from '../clock.ts'
import { PRIORITIES, RANK } from '../policy/priority.ts'
import { shed } from './shed.ts'
import { LEVELS, Usage } from './usage.ts'
import type { Shed, Work } from './work.ts'

/** Requests are waiting when even the promptest timer of a window ran this late. One pause does not count. */
const DELAY_MS = 25
/** Critical requests are shed only past this delay. */
const CRITICAL_DELAY_MS = 200
/** A late timer with fewer arrivals than this behind it shows a starved process, which shedding would not help. */
const MIN_WAITING = 16
const WINDOW_MS = 100
const WINDOW_SAMPLES = 2
const MIN_ADMITTED = 0.02

/** Sheds when the gateway's own event loop is the queue: the lowest class first, and in it the heaviest caller. */
export class Saturation {
  readonly #usage = new Usage()
  /** This window's arrivals by standing: class, then the caller's level of usage. */
  readonly #arrivals = new Float64Array(PRIORITIES.length * LEVELS)
  /** The share of arrivals to admit. */
  #admitted = 1
  /** Standings below this are admitted, and the fraction says how much of the next. */
  #cutoff = Infinity
  #owed = 0
  #windowStartedMs = 0
  #samples = 0
  #leastDelayMs = Infinity
  /** Set by one late timer, so that the arrivals are known by the time a window confirms it. */
  #alert = false
  #sinceSample = 0
  readonly #clock: Clock

  constructor(clock: Clock) {
    this.#clock = clock
  }

  screen(work: Work): Shed | undefined {
    this.#sinceSample++
    if (!this.#alert && this.#admitted === 1) return undefined
    const nowMs = this.#clock.nowMs()
    const rank = RANK[work.priority]
    const standing = rank * LEVELS + this.#usage.level(work, nowMs)
    this.#arrivals[standing] = (this.#arrivals[standing] ?? 0) + 1
    this.#owed += Math.min(1, Math.max(0, standing + 1 - this.#cutoff))
    if (standing + 1 > this.#cutoff && this.#owed >= 1) {
      this.#owed--
      return shed('gateway', rank, 1 / this.#admitted)
    }
    this.#usage.charge(work, nowMs)
    return undefined
  }

  /** Takes how late a timer ran. */
  observe(lateMs: number): void {
    const nowMs = this.#clock.nowMs()
    const delayMs = this.#sinceSample >= MIN_WAITING ? lateMs : 0
    this.#sinceSample = 0
    this.#alert = delayMs > DELAY_MS
    this.#leastDelayMs = Math.min(this.#leastDelayMs, delayMs)
    if (++this.#samples < WINDOW_SAMPLES || nowMs - this.#windowStartedMs < WINDOW_MS) return
    const late = this.#leastDelayMs / DELAY_MS
    const factor = late > 1 ? Math.max(0.5, 0.9 / late ** 0.25) : 1.05
    this.#admitted = Math.min(1, Math.max(MIN_ADMITTED, this.#admitted * factor + (late > 1 ? 0 : 0.005)))
    const cutoff = this.#admitted < 1 ? this.#standingAt(this.#admitted) : Infinity
    this.#cutoff = this.#leastDelayMs > CRITICAL_DELAY_MS ? cutoff : Math.max(cutoff, LEVELS)
    this.#arrivals.fill(0)
    this.#windowStartedMs = nowMs
    this.#samples = 0
    this.#leastDelayMs = Infinity
  }

  #standingAt(share: number): number {
    let left = share * this.#arrivals.reduce((sum, count): number => sum + count)
    for (const [standing, count] of this.#arrivals.entries()) {
      if (count > left) return standing + left / count
      left -= count
    }
    return Infinity
  }
}
