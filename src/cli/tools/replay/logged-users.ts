import type { RequestFacts } from '../../../engine/request.ts'
import { parseAddressRange } from '../../../policy/address-ranges.ts'
import { resolveCallerId } from '../../../policy/caller-id.ts'
import type { HeaderSource, Policy } from '../../../policy/model.ts'
import type { Entry } from './entry.ts'

/** No real header has a space in its name, so no client can have sent these. */
const idHeader = (source: string): string => `logged user of ${source}`
const TIER_HEADER = 'logged tier'
const ORG_HEADER = 'logged org'

/** Few logs keep keys or tokens, but many name the user. This shows the classifier that name as an auth proxy would. */
export class LoggedUsers {
  /** The policy with one more `header` source for each of its own, asked last. */
  readonly policy: Policy
  readonly #sources: Policy['callers']

  constructor(policy: Policy) {
    const from = ['0.0.0.0/0', '::/0'].map(parseAddressRange)
    const added = policy.callers.map(({ name, line }): HeaderSource => {
      return { kind: 'header', name, line, from, headers: { id: idHeader(name), tier: TIER_HEADER, org: ORG_HEADER } }
    })
    this.policy = { ...policy, callers: [...policy.callers, ...added] }
    this.#sources = policy.callers
  }

  factsOf(entry: Entry): RequestFacts {
    if (entry.user === undefined) return entry
    const unlisted = this.#sources.find(({ kind }): boolean => kind !== 'apiKey')
    const id = resolveCallerId(this.#sources, entry.user) ?? `${unlisted?.name}:${entry.user}`
    const source = this.#sources.find(({ name }): boolean => id.startsWith(`${name}:`))
    const [listed] = source?.kind === 'apiKey' ? source.keys.withId(id.slice(source.name.length + 1)) : []
    // The gateway would not know a caller whose key is not listed.
    if (source === undefined || (source.kind === 'apiKey' && listed === undefined)) return entry
    const named = {
      [idHeader(source.name)]: id.slice(source.name.length + 1),
      [TIER_HEADER]: listed?.tier,
      [ORG_HEADER]: listed?.org,
    }
    return { ...entry, headers: { ...entry.headers, ...named } }
  }
}
