import { LRUCache } from 'lru-cache'
import type { Work } from './work.ts'

/** Heavy callers call often, so they are the ones that stay. */
const MAX_CALLERS = 10_000
const HALF_LIFE_MS = 5000
/** Differences of a few requests are chance, and callers that differ by no more are served in order of arrival. */
const EQUAL_REQUESTS = 8
export const LEVELS = 30

interface Used {
  cost: number
  atMs: number
}

/** How much each caller has used lately, weighted by cost. */
export class Usage {
  // Bounded by size rather than `max`, which would allocate all its room at once.
  readonly #callers = new LRUCache<string, Used>({ maxSize: MAX_CALLERS, sizeCalculation: (): number => 1 })
  /** The mean cost of a request, which makes levels independent of the policy's unit. */
  #meanCost = 0

  get size(): number {
    return this.#callers.size
  }

  /** Where the caller would stand with this work added. Two levels up is twice the usage. */
  level(work: Work, nowMs: number): number {
    const used = this.#callers.get(work.caller.id)
    const cost = weightOf(work)
    const requests = (cost + (used ? faded(used, nowMs) : 0)) / (this.#meanCost || cost)
    return Math.min(LEVELS - 1, Math.floor(2 * Math.log2(1 + requests / EQUAL_REQUESTS)))
  }

  charge(work: Work, nowMs: number): void {
    const used = this.#callers.get(work.caller.id)
    if (used) add(used, weightOf(work), nowMs)
    else this.#callers.set(work.caller.id, { cost: weightOf(work), atMs: nowMs })
    this.#meanCost += (this.#meanCost > 0 ? 0.02 : 1) * (weightOf(work) - this.#meanCost)
  }

  refund(work: Work, nowMs: number): void {
    const used = this.#callers.peek(work.caller.id)
    if (used) add(used, -weightOf(work), nowMs)
  }
}

function add(used: Used, cost: number, nowMs: number): void {
  used.cost = Math.max(0, faded(used, nowMs) + cost)
  used.atMs = nowMs
}

function faded({ cost, atMs }: Used, nowMs: number): number {
  return cost * 2 ** ((atMs - nowMs) / HALF_LIFE_MS)
}

/** A request that is free of quota still takes a slot. */
function weightOf({ endpoint }: Work): number {
  return endpoint.cost || 1
}
