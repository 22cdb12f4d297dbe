import { LRUCache } from 'lru-cache'
import { parseAddress } from '../policy/address-ranges.ts'
import type { Classified } from './request.ts'

const REMEMBERED_MS = 60_000
const MAX_REMEMBERED = 10_000

/**
 * Where an address's preflights have lately reached a handler. Its next ones there pay first, since a charge that
 * comes after the answer protects no upstream. It is kept by address, so that nobody can spoil another's preflights.
 */
export class OrdinaryPreflights {
  readonly #seen = new LRUCache<string, true>({ max: MAX_REMEMBERED, ttl: REMEMBERED_MS })

  /** A redirect or most errors may be a router's answer to a real browser. A 401 may be a failed guess at a password. */
  note(ordinary: Classified, status: number): void {
    if (status < 300 || status === 401) this.#seen.set(keyOf(ordinary), true)
  }

  has(ordinary: Classified): boolean {
    return this.#seen.has(keyOf(ordinary))
  }
}

function keyOf({ address, endpoint, charges, denials }: Classified): string {
  const limits = [...charges.map(({ rule }) => rule.name), ...denials.map(({ name }) => name)]
  return `${parseAddress(address)?.callerId} ${limits.join()} ${endpoint.name}`
}
