import { isIPv6 } from 'node:net'
import { isDeepStrictEqual } from 'node:util'
import type { Clock } from '../../clock.ts'
import type { Log } from '../../log.ts'
import type { Upstream } from '../../policy/model.ts'
import type { ReplicaJudge } from '../../shedding/work.ts'
import type { NameWatcher } from './discovery/name-watcher.ts'
import { HealthCheck } from './health-check.ts'
import { type Location, Replica } from './replica.ts'

export interface GroupTools {
  readonly clock: Clock
  readonly log: Log
  readonly judge: ReplicaJudge
}

/** One upstream's replicas under one policy: each URL that it lists, or each address of that URL's name. */
export class ReplicaGroup {
  /** The same list until they change, across reloads too. Shedding knows a request's replicas for current by it. */
  urls: readonly string[] = []
  byUrl: ReadonlyMap<string, Replica> = new Map()
  readonly #upstream: Upstream
  readonly #names: ReadonlyMap<string, NameWatcher>
  readonly #tools: GroupTools
  readonly #healthCheck: HealthCheck | undefined
  /** By all that a replica's connections depend on. */
  #bySettings = new Map<string, Replica>()
  #retired = false

  /** `names` are by the policy's URL. It takes over those replicas of `previous` whose settings are unchanged. */
  constructor(upstream: Upstream, names: ReadonlyMap<string, NameWatcher>, tools: GroupTools, previous?: ReplicaGroup) {
    this.#upstream = upstream
    this.#names = names
    this.#tools = tools
    if (previous) {
      this.urls = previous.urls
      this.#bySettings = previous.#bySettings
      previous.#bySettings = new Map()
    }
    this.#healthCheck = upstream.healthCheck === undefined ? undefined : new HealthCheck(upstream, tools)
    this.#locate()
  }

  /** One of its names has other addresses. */
  follow(): void {
    this.#locate()
    this.#tools.judge.setReplicas(this.#upstream.name, this.urls)
  }

  /** Whether a replica other than this one is in use. */
  hasSpare(url: string | undefined): boolean {
    const isSpare = (other: string): boolean => other !== url && this.#tools.judge.isInUse(this.#upstream.name, other)
    return !this.#retired && this.urls.some(isSpare)
  }

  /** Requests that arrived under its policy can still use it. */
  retire(): void {
    this.#retired = true
    this.#healthCheck?.close()
    for (const replica of this.#bySettings.values()) replica.retire()
  }

  #locate(): void {
    const upstream = this.#upstream
    const previous = this.#bySettings
    const byUrl = new Map<string, Replica>()
    this.#bySettings = new Map()
    for (const listed of upstream.urls) {
      for (let location of locationsOf(listed, this.#names.get(listed))) {
        // With TLS, two names may be two services at one address.
        if (byUrl.has(location.url) && !listed.startsWith('https:')) continue
        if (byUrl.has(location.url)) location = { ...location, url: `${location.url} (${new URL(listed).hostname})` }
        const key = JSON.stringify([listed, location.url, upstream.ca, upstream.host, upstream.connectTimeoutMs])
        const replica = previous.get(key) ?? new Replica(location, upstream, this.#tools.log)
        previous.delete(key)
        this.#bySettings.set(key, replica)
        byUrl.set(replica.url, replica)
      }
    }
    for (const replica of previous.values()) replica.retire()
    this.byUrl = byUrl
    const urls = [...byUrl.keys()]
    if (!isDeepStrictEqual(urls, this.urls)) this.urls = urls
    this.#healthCheck?.watch([...byUrl.values()])
  }
}

/** A name that has had no answer yet is one replica, and each of its connections looks it up. */
function locationsOf(listed: string, name: NameWatcher | undefined): Location[] {
  if (!name?.addresses.length) return [{ url: listed, listed }]
  const { protocol, port } = new URL(listed)
  const lookAgain = (): Promise<void> => name.lookAgain()
  return name.addresses.map((address): Location => {
    const url = `${protocol}//${isIPv6(address) ? `[${address}]` : address}${port && `:${port}`}`
    return { url, listed, address, lookAgain }
  })
}
