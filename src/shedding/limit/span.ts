import { sum } from '../average.ts'
import type { ThroughputWindow } from '../measure/throughput-window.ts'
import { LIMIT, PACING, SPAN } from '../tuning.ts'

interface Trial {
  /** The estimate from before it. */
  readonly workers: number
  /** By then, the slowest of the added calls are being answered. */
  readonly settledMs: number
}

/**
 * The least latency that a limit allows. A probe's few calls go to the quickest replicas, so it can miss the room that
 * slower ones have. Only sending more shows that room, so a trial widens the span, and keeps it if throughput follows.
 */
export class Span {
  ms: number = SPAN.minMs
  #windows: ThroughputWindow[] = []
  #trial: Trial | undefined
  #triedMs = -Infinity

  /** Returns whether a trial is under way, which a probe would spoil. */
  update(window: ThroughputWindow, slowReplicasMs: number | undefined, nowMs: number): boolean {
    if (this.#trial) this.#judge(this.#trial, window, slowReplicasMs, nowMs)
    else if (window.throttled && nowMs - this.#triedMs > LIMIT.memoryMs) this.#prepare(window, slowReplicasMs, nowMs)
    else this.#windows = []
    return this.#trial !== undefined
  }

  #prepare(window: ThroughputWindow, slowReplicasMs: number | undefined, nowMs: number): void {
    this.ms = SPAN.minMs
    if (slowReplicasMs === undefined) this.#windows = []
    else if (this.#windows.push(window) === SPAN.windows) {
      this.ms = Math.max(SPAN.minMs, SPAN.margin * slowReplicasMs)
      this.#trial = { workers: this.#takeWorkers(), settledMs: nowMs + PACING.stepLatencies * this.ms }
    }
  }

  #judge({ workers, settledMs }: Trial, window: ThroughputWindow, slowReplicasMs = 0, nowMs: number): void {
    // Slower replicas that turn slower still have no room, and their calls would soon time out.
    const full = slowReplicasMs > LIMIT.agreement * this.ms
    if (!full && (nowMs - window.elapsedMs < settledMs || this.#windows.push(window) < SPAN.windows)) return
    if (this.#takeWorkers() < SPAN.worthwhile * workers || full) this.ms = SPAN.minMs
    this.#trial = undefined
    this.#triedMs = nowMs
  }

  #takeWorkers(): number {
    return sum(this.#windows.splice(0), (each): number => each.estimatedWorkers) / SPAN.windows
  }
}
