import { createHash } from 'node:crypto'
import type { IncomingHttpHeaders } from 'node:http'
import { parse as parseCookies } from 'cookie'
import { splitReplicaTag, TAG_DIGITS, withReplicaTag } from '../../engine/replica-tag.ts'
import type { Classified } from '../../engine/request.ts'
import { headerValue } from '../../identity/headers.ts'
import type { Affinity } from '../../policy/model.ts'
import type { Replica } from './replica.ts'

/** `headers` are the upstream's, and lose their replica tag. Undefined for an upstream with no affinity. */
export function sessionOf(request: Classified, headers: IncomingHttpHeaders): Session | undefined {
  const { affinity } = request.upstream
  return affinity && new Session(affinity, request, headers)
}

/**
 * One request's part in a session, which the hash of its key keeps to one replica.
 * A key that a replica hands out would hash to any replica, so the client is given that replica's tag to bring back.
 */
export class Session {
  readonly #affinity: Affinity
  /** The cookie that holds the tag. Other services and scripts may read the session's own, so that stays as it is. */
  readonly #tagCookie: string | undefined
  readonly #key: string | undefined
  readonly #tag: string | undefined
  #replica!: Replica

  constructor(affinity: Affinity, request: Classified, headers: IncomingHttpHeaders) {
    this.#affinity = affinity
    if (affinity.kind === 'cookie') {
      const cookies = parseCookies(headerValue(headers, 'cookie') ?? '')
      this.#tagCookie = `${affinity.name}-replica-${request.upstream.name}`
      this.#key = cookies[affinity.name]
      this.#tag = cookies[this.#tagCookie]
    } else if (affinity.kind === 'header') {
      ;[this.#tag, this.#key] = splitReplicaTag(headerValue(headers, affinity.name) ?? '')
      if (this.#tag) headers[affinity.name] = this.#key
    } else {
      this.#key = affinity.kind === 'ip' ? request.address : request.caller.id
    }
  }

  /**
   * The replicas' URLs, the session's own first. Undefined for a request with no key, which any replica may take.
   * This is rendezvous hashing: a replica's place in the order does not depend on which others there are.
   */
  rank(replicas: ReadonlyMap<string, Replica>): string[] | undefined {
    if (!this.#key) return undefined
    const keyHash = createHash('sha256').update(this.#key).digest().readInt32BE()
    return [...replicas.values()]
      .map((replica): [number, string] => [
        tagOf(replica) === this.#tag ? Infinity : mix(keyHash ^ Number.parseInt(replica.digest.slice(-8), 16)),
        replica.url,
      ])
      .sort(([a], [b]): number => b - a)
      .map(([, url]): string => url)
  }

  sentTo(replica: Replica): void {
    this.#replica = replica
  }

  /** Adds the replica's tag to the headers of an answer that hands out a key. */
  tagAnswer(headers: IncomingHttpHeaders): void {
    const replica = this.#replica
    const affinity = this.#affinity
    if (affinity.kind === 'header') {
      const key = headerValue(headers, affinity.name)
      // An echo of the client's key reads as the client wrote it.
      const tag = key === this.#key ? this.#tag : tagOf(replica)
      if (key && tag) headers[affinity.name] = withReplicaTag(tag, key)
    } else if (affinity.kind === 'cookie') {
      const cookies = [headers['set-cookie'] ?? []].flat()
      // With the same attributes, it goes wherever the session's cookie goes, and ends with it.
      const tags = cookies
        .filter((cookie): boolean => cookie.split('=', 1)[0]?.trim() === affinity.name)
        .map((cookie): string => cookie.replace(/^[^;]*/, (): string => `${this.#tagCookie}=${tagOf(replica)}`))
      if (tags.length > 0) headers['set-cookie'] = [...cookies, ...tags]
    }
  }
}

function tagOf({ digest }: Replica): string {
  return digest.slice(0, TAG_DIGITS)
}

/** MurmurHash3's finaliser, which spreads each bit over all 32. */
function mix(bits: number): number {
  const once = Math.imul(bits ^ (bits >>> 16), 0x85ebca6b)
  const twice = Math.imul(once ^ (once >>> 13), 0xc2b2ae35)
  return twice ^ (twice >>> 16)
}
