import type { Clock } from '../clock.ts'
import type { Log } from '../log.ts'
import type { Address } from '../policy/address-ranges.ts'
import type { Policy } from '../policy/model.ts'
import { ApiKeys } from './api-keys.ts'
import type { Caller, CallerFinder } from './caller.ts'
import { Decorations } from './decorations.ts'
import type { Headers } from './headers.ts'
import { Tokens } from './tokens.ts'
import { TrustedHeaders } from './trusted-headers.ts'

/** A policy's sources, asked in order until one names a caller. */
export class Callers implements CallerFinder {
  readonly #finders: CallerFinder[]
  readonly #tokens: Tokens[] = []

  constructor(policy: Policy, context: { clock: Clock; log: Log }, previous: Callers | undefined) {
    const earlierKeys = previous
      ? previous.#finders.filter((finder): finder is ApiKeys => finder instanceof ApiKeys)
      : []
    this.#finders = policy.callers.map((source): CallerFinder => {
      if (source.kind === 'apiKey') return new ApiKeys(policy, source, context.clock, earlierKeys)
      if (source.kind === 'header') return new TrustedHeaders(policy, source)
      if (source.kind === 'request') return new Decorations(policy, source)
      const tokens = new Tokens(policy, source, context, previous ? previous.#tokens : [])
      this.#tokens.push(tokens)
      return tokens
    })
  }

  get ready(): boolean {
    return this.#finders.every(({ ready = true }): boolean => ready)
  }

  find(
    headers: Headers,
    peer: Address,
    decorated?: object,
    start = 0,
  ): Caller | undefined | Promise<Caller | undefined> {
    for (let index = start; index < this.#finders.length; index++) {
      const found = this.#finders[index]?.find(headers, peer, decorated)
      if (found instanceof Promise) return found.then((late) => late ?? this.find(headers, peer, decorated, index + 1))
      if (found !== undefined) return found
    }
    return undefined
  }

  close(): void {
    for (const tokens of this.#tokens) tokens.close()
  }
}
