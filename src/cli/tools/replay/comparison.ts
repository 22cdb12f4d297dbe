import type { Classified, Malformed } from '../../../engine/request.ts'
import { CallerTally } from './caller-tally.ts'
import type { Changes, Outcomes, Reclassified } from './report.ts'

/** What one policy made of a request. */
interface Decision {
  readonly request: Classified
  readonly refusedBy: readonly string[]
}

type Hear = (refusedBy: readonly string[]) => void

function termsOf({ exempt, priority, cost }: Classified): string {
  return exempt ? 'exempt' : `${priority}, cost ${cost}`
}

/** Compares two policies request by request, so that one caller's gain cannot hide another's loss. */
export class Comparison {
  readonly #newlyRefused = { requests: 0, callers: new CallerTally() }
  readonly #noLongerRefused = { requests: 0, callers: new CallerTally() }
  readonly #reclassified = new Map<string, Reclassified>()

  /** Returns what hears each policy's decision on one request. They may come in either order. */
  pair(earlier: Classified | Malformed | undefined, later: Classified | Malformed): Hear[] {
    const decisions: Decision[] = []
    return [earlier, later].map(
      (request, index): Hear =>
        (refusedBy): void => {
          decisions[index] = { request: request as Classified, refusedBy }
          if (decisions[0] && decisions[1]) this.#add(decisions[0], decisions[1])
        },
    )
  }

  #add(before: Decision, after: Decision): void {
    const isRefused = after.refusedBy.length > 0
    if (isRefused !== before.refusedBy.length > 0) {
      const [change, { request, refusedBy }] = isRefused ? [this.#newlyRefused, after] : [this.#noLongerRefused, before]
      change.requests++
      change.callers.add(request.caller, refusedBy, 'refused')
    }
    const terms = { before: termsOf(before.request), after: termsOf(after.request) }
    if (terms.before === terms.after) return
    const endpoint = after.request.endpoint.name
    const key = `${terms.before} ${terms.after} ${endpoint}`
    const group = this.#reclassified.get(key) ?? { endpoint, ...terms, requests: 0 }
    this.#reclassified.set(key, group)
    group.requests++
  }

  changes({ refused, shadowRefused, limits }: Outcomes, top: number): Changes {
    return {
      before: { refused, shadowRefused, limits },
      newlyRefused: { ...this.#newlyRefused, callers: this.#newlyRefused.callers.ranking(top) },
      noLongerRefused: { ...this.#noLongerRefused, callers: this.#noLongerRefused.callers.ranking(top) },
      reclassified: [...this.#reclassified.values()].sort((a, b): number => b.requests - a.requests),
    }
  }
}
