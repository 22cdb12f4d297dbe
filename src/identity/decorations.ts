import type { Address } from '../policy/address-ranges.ts'
import type { Policy, RequestSource } from '../policy/model.ts'
import { type Caller, type CallerFinder, namedCaller } from './caller.ts'
import { valuesOf } from './claims.ts'
import type { Headers } from './headers.ts'

/** Callers that an earlier Fastify plugin has put on the request, as @fastify/jwt puts `user`. */
export class Decorations implements CallerFinder {
  readonly #policy: Policy
  readonly #source: RequestSource

  constructor(policy: Policy, source: RequestSource) {
    this.#policy = policy
    this.#source = source
  }

  find(_headers: Headers, _peer: Address, decorated?: object): Caller | undefined {
    if (!decorated) return undefined
    const { name, paths } = this.#source
    const read = (path: string | undefined): string[] => valuesOf(decorated as Record<string, unknown>, path)
    const [id] = read(paths.id)
    const tier = read(paths.tier).find((each): boolean => this.#policy.tiers.has(each))
    return id ? namedCaller(this.#policy, name, { id, tier, org: read(paths.org)[0] }) : undefined
  }
}
