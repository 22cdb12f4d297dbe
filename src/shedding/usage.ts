import { LRUCache } from 'lru-cache'

/** Heavy callers call often, so they are the ones that stay. */
const MAX_CALLERS = 10_000
const HALF_LIFE_MS = 5000
export const LEVELS = 24

interface Used {
  cost: number
  atMs: number
}

/** How much each caller has used lately, weighted by cost. Callers within a factor of two share a level. */
export class Usage {
  // Bounded by size rather than `max`, which would allocate all its room at once.
  readonly #callers = new LRUCache<string, Used>({ maxSize: MAX_CALLERS, sizeCalculation: (): number => 1 })

  /** The level that the caller would be on with `cost` more. */
  level(callerId: string, cost: number, nowMs: number): number {
    const used = this.#callers.get(callerId)
    return Math.min(LEVELS - 1, Math.floor(Math.log2(1 + cost + (used ? faded(used, nowMs) : 0))))
  }

  /** A negative cost takes a charge back. */
  add(callerId: string, cost: number, nowMs: number): void {
    const used = this.#callers.get(callerId)
    if (used) {
      used.cost = Math.max(0, faded(used, nowMs) + cost)
      used.atMs = nowMs
    } else if (cost > 0) this.#callers.set(callerId, { cost, atMs: nowMs })
  }
}

function faded({ cost, atMs }: Used, nowMs: number): number {
  return cost * 2 ** ((atMs - nowMs) / HALF_LIFE_MS)
}

/** A request that is free of quota still takes a slot. */
export function weightOf({ endpoint }: { readonly endpoint: { readonly cost: number } }): number {
  return endpoint.cost || 1
}
