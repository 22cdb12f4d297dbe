import type { Cohort } from '../fleet/messages.ts'
import { BASELINE } from '../tuning.ts'
import { Sample } from './sample.ts'

/** Whether calls were late, or requests held back, at any time while it was under way. */
class Batch extends Sample {
  late = false
  held = false
}

/** Cuts one route's calls into batches by when they were sent, so that the first to finish do not speak for the rest. */
export class Batches {
  /** Complete but for its answers. */
  #closed: Batch | undefined
  #filling: Batch

  constructor(fromMs: number) {
    this.#filling = new Batch(fromMs)
  }

  get full(): boolean {
    return this.#filling.sent >= BASELINE.batchCalls
  }

  add(cohort: Cohort): void {
    this.#closed?.add(cohort)
    this.#filling.add(cohort)
  }

  /** Call it at each tick. Returns a batch once nearly all of it has ended. A route that is not `known` cannot wait. */
  take(late: boolean, held: boolean, known: boolean, heardMs: number, nowMs: number): Batch | undefined {
    if (!this.#closed && (this.full || (!known && this.#filling.answered > 0))) {
      this.#closed = Object.assign(this.#filling, { untilMs: nowMs })
      this.#filling = new Batch(nowMs)
    }
    const batch = this.#closed
    for (const each of [batch, this.#filling]) {
      if (!each?.sent) continue
      each.late ||= late
      each.held ||= held
    }
    if (!batch || heardMs < batch.untilMs) return undefined
    // The calls of a gateway that has crashed never end.
    const overdue = nowMs - batch.untilMs > 2 * BASELINE.memoryMs
    if (batch.ended < BASELINE.endedShare * batch.sent && !overdue) return undefined
    this.#closed = undefined
    return batch
  }
}
