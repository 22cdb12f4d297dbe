import { type Headers, headerValue } from '../identity/headers.ts'
import type { Policy } from '../policy/model.ts'

// Under `affinity: header.NAME`, a key that a replica hands out reaches the client with that replica's tag before it.

export const TAG_DIGITS = 12
const TAGGED = new RegExp(`^sw-([\\da-f]{${TAG_DIGITS}})~`)

export function withReplicaTag(tag: string, key: string): string {
  return `sw-${tag}~${key}`
}

export function splitReplicaTag(value: string): [tag: string | undefined, key: string] {
  const [prefix = '', tag] = TAGGED.exec(value) ?? []
  return [tag, value.slice(prefix.length)]
}

/** The names of the headers that may hold a tag. */
export function taggedHeaders({ upstreams }: Policy): string[] {
  const names = [...upstreams.values()].flatMap(({ affinity }) => (affinity?.kind === 'header' ? [affinity.name] : []))
  return [...new Set(names)]
}

/** The headers as the upstream will read them. Limits count by these, or each made-up tag would be a new key. */
export function withoutReplicaTags(headers: Headers, names: readonly string[]): Headers {
  let plain = headers
  for (const name of names) {
    const [tag, key] = splitReplicaTag(headerValue(headers, name) ?? '')
    if (tag) plain = { ...plain, [name]: key }
  }
  return plain
}
