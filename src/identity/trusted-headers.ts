import { type Address, isInRanges } from '../policy/address-ranges.ts'
import type { HeaderSource, Policy } from '../policy/model.ts'
import { type Caller, type CallerFinder, namedCaller } from './caller.ts'
import { type Headers, headerValue } from './headers.ts'

const NONE: readonly string[] = []

/** Callers named by the operator's own auth proxy. */
export class TrustedHeaders implements CallerFinder {
  readonly #policy: Policy
  readonly #source: HeaderSource

  constructor(policy: Policy, source: HeaderSource) {
    this.#policy = policy
    this.#source = source
  }

  find(headers: Headers, peer: Address): Caller | undefined {
    const { name, from, headers: names } = this.#source
    const id = headerValue(headers, names.id)
    if (!id || !isInRanges(from, peer)) return undefined
    const tier = names.tier && headerValue(headers, names.tier)
    const org = names.org && headerValue(headers, names.org)
    return namedCaller(this.#policy, name, { id, tier, org })
  }
}

/** Knows which peers may set each header that a `header` source reads. */
export class HeaderRights {
  readonly #rights: { readonly name: string; readonly from: HeaderSource['from'] }[]

  constructor(policy: Policy) {
    const ranges = new Map<string, HeaderSource['from']>()
    for (const source of policy.callers) {
      if (source.kind !== 'header') continue
      for (const name of Object.values(source.headers)) {
        if (name === undefined) continue
        // CGI and its heirs read x_user as x-user.
        for (const spelling of spellingsOf(name))
          ranges.set(spelling, [...(ranges.get(spelling) ?? []), ...source.from])
      }
    }
    this.#rights = [...ranges].map(([name, from]): { name: string; from: HeaderSource['from'] } => ({ name, from }))
  }

  /** The headers of this request that its peer has no right to set. */
  forbidden(headers: Headers, peer: Address): readonly string[] {
    let forbidden = NONE
    for (const { name, from } of this.#rights) {
      if (headers[name] !== undefined && !isInRanges(from, peer)) forbidden = [...forbidden, name]
    }
    return forbidden
  }
}

function spellingsOf(name: string): string[] {
  const [first = '', ...words] = name.split(/[-_]/)
  const extend = (starts: string[], word: string): string[] =>
    starts.flatMap((start): string[] => [`${start}-${word}`, `${start}_${word}`])
  return words.length > 6 ? [name, name.replaceAll('-', '_')] : words.reduce(extend, [first])
}
