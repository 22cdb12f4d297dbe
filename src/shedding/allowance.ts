import { PRIORITIES } from '../policy/priority.ts'
import { type Bounds, type Report, suspectAbove } from './plan.ts'
import { shareOf } from './shares.ts'

/** How long a gateway that sees a queue forming holds back by itself, while the fleet's plan is on its way. */
const BRAKE_MS = 600

/** Turns the fleet's limit into how many calls this gateway may have in flight when each class asks. */
export class Allowance {
  /** This gateway's part of the limit. */
  share = Infinity
  /** Slot-milliseconds of the share that went unused. They buy its fractional slot. */
  #creditMs = 0
  #unsuspectedMs = 0

  /** `hard` says that the limit is the policy's maximum, beyond which nothing may be borrowed. */
  ceilings(
    limit: number,
    hard: boolean,
    bounds: Bounds,
    own: Report,
    peers: readonly Report[],
    nowMs: number,
  ): number[] {
    this.share = limit
    if (peers.length === 0) return forAll(Math.round(limit))
    if (limit === Infinity) {
      const brake = Math.max(bounds.min, suspectAbove(own.reading, peers.length + 1))
      if (own.reading.inFlight < brake) this.#unsuspectedMs = nowMs
      return forAll(nowMs > this.#unsuspectedMs && nowMs < this.#unsuspectedMs + BRAKE_MS ? brake : limit)
    }
    const { slots, loan, served, marginal } = shareOf(
      limit,
      own.demand,
      peers.map((peer): readonly number[] => peer.demand),
    )
    this.share = slots
    const rationed = this.#creditMs >= 0 ? Math.ceil(slots) : Math.floor(slots)
    return PRIORITIES.map((_, rank): number => {
      if (rank < served) return hard ? Math.max(rationed, Math.round(slots)) : Math.ceil(slots + loan)
      return rank <= marginal ? rationed : 0
    })
  }

  account(inFlight: number, elapsedMs: number, latencyMs: number): void {
    const horizonMs = Math.max(100, latencyMs)
    const creditMs = this.#creditMs + (this.share - inFlight) * elapsedMs
    this.#creditMs = Math.max(-2 * horizonMs, Math.min(2 * horizonMs, creditMs))
  }
}

export function forAll(ceiling: number): number[] {
  return PRIORITIES.map((): number => ceiling)
}
