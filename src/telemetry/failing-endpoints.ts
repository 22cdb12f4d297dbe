import type { Clock } from '../clock.ts'
import type { Classified } from '../engine/request.ts'
import type { Endpoint, Policy } from '../policy/model.ts'
import type { Priority } from '../policy/priority.ts'

/** Fewer failures in a row than this, or in a shorter time, are chance. */
const MIN_FAILURES = 3
const MIN_SPAN_MS = 10_000
/** An endpoint that nobody calls any more gets no success to clear it. */
const MATTERS_MS = 15 * 60_000

interface Streak {
  readonly failures: number
  readonly priority: Priority
  readonly firstMs: number
  readonly lastMs: number
  /** The upstream's count at the last failure. */
  readonly served: number
}

/** Its line stands for it, since a pattern is only for those who hold the admin token. */
export type FailingEndpoint = Pick<Streak, 'priority'> & Pick<Endpoint, 'line'>

/** Finds the endpoints that fail every request. One that is rarely called moves no share of its upstream's requests. */
export class FailingEndpoints {
  /** By upstream name, then by endpoint name. */
  readonly #streaks = new Map<string, Map<string, Streak>>()
  readonly #clock: Clock

  constructor(clock: Clock) {
    this.#clock = clock
  }

  served({ upstream, endpoint }: Classified): void {
    this.#streaks.get(upstream.name)?.delete(endpoint.name)
  }

  /** `served` counts all that the upstream has served. While it stands still, a failure is the upstream's as a whole. */
  failed({ upstream, endpoint, priority }: Classified, served: number): void {
    const streaks = this.#streaks.get(upstream.name) ?? new Map<string, Streak>()
    const lastMs = this.#clock.nowMs()
    const { failures = 0, firstMs = lastMs, served: servedBefore } = streaks.get(endpoint.name) ?? {}
    if (served === servedBefore) return
    streaks.set(endpoint.name, { failures: failures + 1, priority, firstMs, lastMs, served })
    this.#streaks.set(upstream.name, streaks)
  }

  /** Forgets what this policy no longer has. */
  follow({ upstreams, endpoints, unmatched }: Policy): void {
    const names = new Set([...endpoints, unmatched].map(({ name }): string => name))
    for (const [upstream, streaks] of this.#streaks) {
      if (!upstreams.has(upstream)) this.#streaks.delete(upstream)
      for (const name of streaks.keys()) if (!names.has(name)) streaks.delete(name)
    }
  }

  /** In the policy's order. */
  of(upstream: string, { endpoints, unmatched }: Policy): FailingEndpoint[] {
    const streaks = this.#streaks.get(upstream)
    if (!streaks?.size) return []
    const nowMs = this.#clock.nowMs()
    return [...endpoints, unmatched].flatMap(({ name, line }): FailingEndpoint | [] => {
      const streak = streaks.get(name)
      if (!streak) return []
      const { failures, priority, firstMs, lastMs } = streak
      const isFailing = failures >= MIN_FAILURES && lastMs - firstMs >= MIN_SPAN_MS && nowMs - lastMs < MATTERS_MS
      return isFailing ? { priority, line } : []
    })
  }
}
