import type { Call, Route } from '../measure/route.ts'
import { ALLOWANCE, CALLS, GROUPING } from '../tuning.ts'

/** The calls that go ahead of their turn at a full bottleneck, because their routes may have nothing to do with it. */
export class SpareSlots {
  /** This gateway's part of the allowance, and the calls in flight that use it. */
  #allowance = 0
  readonly #allowed = new Set<Call>()
  /** Slot-milliseconds of it that went unused. They pay for bursts of up to twice its size. */
  #creditMs = 0
  #scouts = 0

  allows(route: Route, latencyMs: number, nowMs: number): boolean {
    const most = this.#creditMs > 0 ? 2 * this.#allowance : this.#allowance - 1
    return route.promising && this.#allowed.size < most && !route.mayBeLong(latencyMs, nowMs)
  }

  /** Any route sends a call now and then, since bottlenecks move. */
  hasScoutFor({ sentMs, scoutGapMs }: Route, latencyMs: number, nowMs: number): boolean {
    const mostMs = Math.max(GROUPING.maxScoutGapMs, CALLS.parkedLatencies * latencyMs)
    return this.#scouts >= 1 && nowMs - sentMs > Math.min(mostMs, scoutGapMs) + latencyMs
  }

  countInTurn(): void {
    this.#scouts += GROUPING.scoutShare
  }

  countAhead(route: Route, call: Call, latencyMs: number): void {
    if (this.allows(route, latencyMs, call.sentMs)) {
      this.#allowed.add(call)
      return
    }
    this.#scouts = 0
    route.scoutGapMs += latencyMs + route.scoutGapMs / 4
  }

  countFreed(call: Call): void {
    this.#allowed.delete(call)
  }

  /** `slots` is the part of the limit that the allowance is taken from. */
  tick(slots: number, elapsedMs: number, latencyMs: number): void {
    this.#allowance = ALLOWANCE.share * slots
    this.#creditMs = Math.min(this.#creditMs + (this.#allowance - this.#allowed.size) * elapsedMs, latencyMs)
  }
}
