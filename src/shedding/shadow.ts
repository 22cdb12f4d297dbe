import type { Random } from '../clock.ts'
import { type Bounds, type Reading, suspectAbove } from './plan.ts'
import { shed } from './shed.ts'
import type { Shed } from './work.ts'

/** Estimates what would be shed while everything is let through: what exceeds the upstream's throughput. */
export class Shadow {
  readonly #random: Random
  /** The share of each class that would be shed, by rank. */
  #losses: readonly number[] = []
  #depth = 1
  #capacityPerMs = 0

  constructor(random: Random) {
    this.#random = random
  }

  wouldShed(rank: number): Shed | undefined {
    return this.#random() < (this.#losses[rank] ?? 0) ? shed('upstream', rank, this.#depth) : undefined
  }

  /** `offered` is each class's arrivals a millisecond at this gateway. */
  update(own: Reading, fleet: Reading, bounds: Bounds, offered: readonly number[]): void {
    const queueing = fleet.inFlight > Math.max(bounds.min, suspectAbove(fleet))
    // Once clients give up, answers stop, so the rate from before that stands for capacity.
    if (own.recentLost <= 0.05 * own.recentAnswered) this.#capacityPerMs = own.answersPerMs
    const offeredPerMs = offered.reduce((sum, perMs): number => sum + perMs)
    let leftPerMs = queueing ? this.#capacityPerMs : offeredPerMs * Math.min(1, bounds.max / fleet.inFlight)
    this.#depth = offeredPerMs / leftPerMs
    this.#losses = offered.map((perMs): number => {
      const loss = 1 - leftPerMs / perMs
      leftPerMs = Math.max(0, leftPerMs - perMs)
      return loss > 1e-6 ? loss : 0
    })
  }
}
