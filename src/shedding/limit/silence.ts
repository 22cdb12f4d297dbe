import { sum } from '../average.ts'
import type { RouteStats } from '../measure/route-stats.ts'
import { CALLS, LIMIT } from '../tuning.ts'

/** Watches one bottleneck for clients that give up while nothing is answered. */
export class Silence {
  /** Calls that have been given up on since the last answer. */
  #dropped = 0
  #answeredMs = 0
  readonly #routes: ReadonlySet<RouteStats>

  constructor(routes: ReadonlySet<RouteStats>) {
    this.#routes = routes
  }

  get broken(): boolean {
    return this.#dropped === 0
  }

  /** `open` says that no queue has been seen. Clients that wait far longer than any answer takes may then be polling. */
  update(open: boolean, nowMs: number): void {
    const answeredSentMs = Math.max(...[...this.#routes].map(({ sentMs }): number => sentMs.answered))
    // Any slow moment loses impatient clients, and a stall would cost the patient ones calls that can still be answered.
    const excusesImpatient =
      open ||
      [...this.#routes].some(({ impatient, reportedMs }): boolean => !impatient && reportedMs > nowMs - CALLS.patientMs)
    const dropsOf = ({ news, baseline, sentMs, impatient }: RouteStats): number => {
      if (impatient && excusesImpatient) return 0
      // A service that has answered a later call has no backlog to drain.
      if (sentMs.dropped < answeredSentMs) return 0
      const pollMs = Math.max(CALLS.pollMs, CALLS.parkedLatencies * baseline.meanMs)
      return open && news.droppedMs >= pollMs * news.dropped ? 0 : news.dropped
    }
    if (sum(this.#routes, ({ news }): number => news.answered) > 0) [this.#dropped, this.#answeredMs] = [0, nowMs]
    else this.#dropped += sum(this.#routes, dropsOf)
  }

  forget(): void {
    this.#dropped = 0
  }

  isStall(unloadedMs: number, nowMs: number): boolean {
    const long = nowMs - this.#answeredMs >= Math.max(CALLS.minPatienceMs, unloadedMs)
    if (this.#dropped < LIMIT.failures || !long) return false
    // Routes that have never answered say nothing of those beside them that do.
    const answering = [...this.#routes].filter(({ history }): boolean => history === 'answered')
    return answering.length === 0 || answering.some(({ dropped }): boolean => dropped > 0)
  }

  /** Takes the silence as usual if its routes have never answered, and returns whether it did. */
  accept(): boolean {
    const silent = [...this.#routes].filter(({ dropped }): boolean => dropped > 0)
    if (silent.some(({ history }): boolean => history === 'answered')) return false
    for (const route of silent) route.giveUpOnAnswers()
    this.forget()
    return true
  }
}
