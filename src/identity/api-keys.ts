import { hash } from 'node:crypto'
import type { ApiKeySource, Policy } from '../policy/model.ts'
import { type Caller, type CallerFinder, namedCaller } from './caller.ts'
import { credentialIn, type Headers } from './headers.ts'

export class ApiKeys implements CallerFinder {
  readonly #policy: Policy
  readonly #source: ApiKeySource
  /** Saves hashing a key twice. Only listed keys enter, so the policy bounds its size. */
  readonly #seen = new Map<string, Caller>()

  constructor(policy: Policy, source: ApiKeySource) {
    this.#policy = policy
    this.#source = source
  }

  find(headers: Headers): Caller | undefined {
    const key = credentialIn(headers, this.#source.header)
    if (!key) return undefined
    return this.#seen.get(key) ?? this.#lookUp(key)
  }

  #lookUp(key: string): Caller | undefined {
    // Node gives a header's bytes one character each.
    const bytes = Buffer.from(key, 'latin1')
    const fields = this.#source.keys.get(hash('sha256', bytes))
    if (fields === undefined) return undefined
    const caller = namedCaller(this.#policy, this.#source.name, fields)
    this.#seen.set(bytes.toString('latin1'), caller)
    return caller
  }
}
