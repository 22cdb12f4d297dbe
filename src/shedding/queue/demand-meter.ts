import { PRIORITIES } from '../../policy/priority.ts'
import { smoothing } from '../average.ts'
import type { Demand } from '../fleet/messages.ts'
import type { ClassQueue } from './class-queue.ts'
import { LEVELS } from './usage.ts'

/** The slots that each standing wants at one bottleneck: those in use, those refused, and one for each waiting request. */
export class DemandMeter {
  readonly #usedMs = new Float64Array(PRIORITIES.length * LEVELS)
  readonly #meanUsed = new Float64Array(PRIORITIES.length * LEVELS)

  count(standing: number, slotMs: number): void {
    this.#usedMs[standing] = (this.#usedMs[standing] ?? 0) + slotMs
  }

  report(classes: readonly ClassQueue[], elapsedMs: number, memoryMs: number): Demand {
    const demand: Demand = []
    const share = smoothing(elapsedMs, memoryMs)
    for (let standing = 0; standing < this.#usedMs.length; standing++) {
      const mean = this.#meanUsed[standing] ?? 0
      const used = mean + share * ((this.#usedMs[standing] ?? 0) / elapsedMs - mean)
      const slots = used + (classes[Math.floor(standing / LEVELS)]?.levels[standing % LEVELS]?.length ?? 0)
      this.#meanUsed[standing] = used
      if (slots > 0.001) demand.push({ standing, slots })
    }
    this.#usedMs.fill(0)
    return demand
  }
}
