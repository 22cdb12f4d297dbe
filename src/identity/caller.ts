import { createHash } from 'node:crypto'
import type { Address } from '../policy/address-ranges.ts'
import type { CallerFields, Policy, Tier } from '../policy/model.ts'
import type { Headers } from './headers.ts'

export interface Caller {
  /** `SOURCE:ID` for a named caller, `ip:ADDRESS` for an anonymous one (IPv6 by /64). Never a key or a token. */
  readonly id: string
  readonly tier: Tier
  readonly org: string | undefined
}

const MAX_ID_LENGTH = 256

export function namedCaller(policy: Policy, sourceName: string, { id, tier, org }: CallerFields): Caller {
  return {
    // Ids are kept in memory and shown in logs, so a very long one is replaced by its digest.
    id: `${sourceName}:${id.length > MAX_ID_LENGTH ? createHash('sha256').update(id).digest('hex') : id}`,
    tier: (tier === undefined ? undefined : policy.tiers.get(tier)) ?? policy.defaultTier,
    org: org || undefined,
  }
}

/** One of the policy's `callers`, at work. */
export interface CallerFinder {
  /** False while it waits for keys from a URL. */
  readonly ready?: boolean
  /** Undefined when the request names no caller to this source. It never throws or rejects. */
  find(headers: Headers, peer: Address, decorated?: object): Caller | undefined | Promise<Caller | undefined>
}
