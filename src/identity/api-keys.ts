import { hash } from 'node:crypto'
import type { Clock } from '../clock.ts'
import type { ApiKeySource, Policy } from '../policy/model.ts'
import { type Caller, type CallerFinder, namedCaller } from './caller.ts'
import { basicCredentials, credentialIn } from './credentials.ts'
import type { Headers } from './headers.ts'
import { RecentKeys } from './key-grace.ts'

/** Some 10 MB. A much larger map would also pause the gateway each time that it grew. */
const MAX_SEEN = 50_000

export class ApiKeys implements CallerFinder {
  readonly #policy: Policy
  readonly #source: ApiKeySource
  readonly #clock: Clock
  readonly #keys: RecentKeys
  /** Saves hashing a key twice. Only listed keys enter. */
  readonly #seen = new Map<string, Caller>()

  constructor(policy: Policy, source: ApiKeySource, clock: Clock, previous: readonly ApiKeys[]) {
    this.#policy = policy
    this.#source = source
    this.#clock = clock
    const before = previous.find(
      (keys): boolean => keys.#source.name === source.name && keys.#source.origin !== undefined && keys.ready,
    )
    this.#keys = new RecentKeys(source, before && source.origin ? before.#keys : undefined, clock.nowMs())
  }

  get ready(): boolean {
    return !this.#source.isAwaited
  }

  find(headers: Headers): Caller | undefined {
    const { header } = this.#source
    const credential = credentialIn(headers, header)
    if (!credential) return undefined
    const caller = this.#ownerOf(credential)
    const basic = caller === undefined && header === 'authorization' && basicCredentials(credential)
    return basic ? (this.#ownerOf(basic.password) ?? this.#ownerOf(basic.user)) : caller
  }

  #ownerOf(key: string): Caller | undefined {
    return key === '' ? undefined : (this.#seen.get(key) ?? this.#lookUp(key))
  }

  #lookUp(key: string): Caller | undefined {
    // Node gives a header's bytes one character each.
    const bytes = Buffer.from(key, 'latin1')
    const fields = this.#keys.get(hash('sha256', bytes), this.#clock.nowMs())
    if (fields === undefined) return undefined
    const caller = namedCaller(this.#policy, this.#source.name, fields)
    if (this.#seen.size === MAX_SEEN) this.#seen.clear()
    if (this.#keys.isSettled) this.#seen.set(bytes.toString('latin1'), caller)
    return caller
  }
}
