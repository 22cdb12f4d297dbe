/** Added before taking a logarithm, so that a millisecond of scheduling noise on a fast call is not a doubling. */
const NOISE_MS = 2

export function logLatency(latencyMs: number): number {
  return Math.log(latencyMs + NOISE_MS)
}

/** The mean sizes the limit. The logarithms decide what is significant, because they tame heavy tails. */
export interface Latencies {
  readonly count: number
  readonly meanMs: number
  readonly meanLog: number
  readonly varianceLog: number
}

/**
 * The calls of one kind that were sent in one stretch of time. Grouping by when they were sent, not by when they
 * ended, keeps the quick ones from speaking for the rest.
 */
export class Batch {
  readonly openedMs: number
  readonly firstLoad: number
  /** Whether the upstream was under suspicion at any time in the batch's life. */
  suspect = false
  sent = 0
  answered = 0
  lost = 0
  rejected = 0
  outstanding = 0
  #sumLoad = 0
  #sumOutstandingSentMs = 0
  #sumMs = 0
  #sumLog = 0
  #sumLogSquared = 0

  constructor(nowMs: number, load: number) {
    this.openedMs = nowMs
    this.firstLoad = load
  }

  /** `load` is the number already in flight. */
  begin(sentMs: number, load: number): void {
    this.sent++
    this.outstanding++
    this.#sumOutstandingSentMs += sentMs
    this.#sumLoad += load
  }

  /** Ends a call. Alone, it leaves no trace in the latencies. */
  end(sentMs: number): void {
    this.outstanding--
    this.#sumOutstandingSentMs -= sentMs
  }

  record(result: 'answered' | 'lost', latencyMs: number, log: number): void {
    this[result]++
    this.#sumMs += latencyMs
    this.#sumLog += log
    this.#sumLogSquared += log * log
  }

  get meanLoad(): number {
    return this.#sumLoad / this.sent
  }

  get answeredShare(): number {
    return this.answered / Math.max(1, this.answered + this.lost + this.outstanding)
  }

  get rejectedShare(): number {
    return this.rejected / Math.max(1, this.sent)
  }

  /** The mean latency of the calls that have ended. */
  get endedMs(): number {
    return this.#sumMs / Math.max(1, this.answered + this.lost)
  }

  /** Outstanding calls count at their age, so this is a lower bound until all have ended. */
  latencies(nowMs: number): Latencies {
    const { outstanding } = this
    const count = this.answered + this.lost + outstanding
    const ageMs = outstanding > 0 ? Math.max(0, nowMs - this.#sumOutstandingSentMs / outstanding) : 0
    const ageLog = logLatency(ageMs)
    const meanLog = (this.#sumLog + outstanding * ageLog) / count
    const squares = this.#sumLogSquared + outstanding * ageLog * ageLog - count * meanLog * meanLog
    return {
      count,
      meanMs: (this.#sumMs + outstanding * ageMs) / count,
      meanLog,
      varianceLog: Math.max(0, squares) / Math.max(1, count - 1),
    }
  }
}
