import { sum } from '../average.ts'
import type { ThroughputWindow } from '../measure/throughput-window.ts'
import type { Tick } from '../measure/tick.ts'
import { LIMIT, PACING, SPAN } from '../tuning.ts'

/**
 * The least latency that a limit allows. A probe's few calls go to the quickest replicas, so it can miss the room that
 * slower ones have. Only sending more shows that room, so a trial widens the span, and keeps it if throughput follows.
 */
export class Span {
  ms: number = SPAN.minMs
  #windows: ThroughputWindow[] = []
  /** The estimated workers before the trial that is under way, and when its slowest calls are being answered. */
  #trial: { readonly workers: number; readonly settledMs: number } | undefined
  #triedMs = -Infinity

  /** Returns whether it is measuring, which a probe would spoil. */
  update(window: ThroughputWindow, { unevenness, nowMs }: Tick): boolean {
    const trial = this.#trial
    if (trial) {
      if (nowMs - window.elapsedMs < trial.settledMs) return true
    } else {
      const due = window.throttled && nowMs - this.#triedMs > LIMIT.memoryMs
      if (due) this.ms = SPAN.minMs
      if (!due || unevenness < SPAN.unevenness) {
        this.#windows = []
        return false
      }
    }
    if (this.#windows.push(window) < SPAN.windows) return true

    const workers = sum(this.#windows.splice(0), (each): number => each.estimatedWorkers) / SPAN.windows
    if (trial) {
      if (workers < SPAN.worthwhile * trial.workers) this.ms = SPAN.minMs
      this.#trial = undefined
      this.#triedMs = nowMs
    } else {
      this.ms = (SPAN.margin * unevenness * window.count('slotMs')) / Math.max(1, window.count('answered'))
      this.#trial = { workers, settledMs: nowMs + PACING.stepLatencies * this.ms }
    }
    return true
  }
}
