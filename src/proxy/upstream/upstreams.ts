import type { Policy, Upstream } from '../../policy/model.ts'
import { NameWatcher } from './discovery/name-watcher.ts'
import { isName } from './replica.ts'
import { type GroupTools, ReplicaGroup } from './replica-group.ts'

/** The replicas of every upstream. A reload keeps what is known of a name, and an unchanged replica's connections. */
export class Upstreams {
  readonly #tools: GroupTools
  /** By an upstream's `urls`, so that a request finds the replicas of the policy that it arrived under. */
  readonly #byUrls = new WeakMap<readonly string[], ReplicaGroup>()
  #groups = new Map<string, ReplicaGroup>()
  /** By URL. */
  readonly #names = new Map<string, NameWatcher>()
  #upstreams: readonly Upstream[] = []

  constructor(tools: GroupTools) {
    this.#tools = tools
  }

  configure(policy: Pick<Policy, 'upstreams'>): void {
    const previous = this.#groups
    this.#upstreams = [...policy.upstreams.values()]
    this.#watchNames()
    this.#groups = new Map()
    for (const upstream of this.#upstreams) {
      const group = new ReplicaGroup(upstream, this.#names, this.#tools, previous.get(upstream.name))
      this.#groups.set(upstream.name, group)
      this.#byUrls.set(upstream.urls, group)
    }
    for (const group of previous.values()) group.retire()
  }

  /** Resolves once each name has been looked up, or has taken too long. */
  async settled(): Promise<void> {
    await Promise.all([...this.#names.values()].map((name): Promise<void> => name.settled()))
  }

  replicasOf({ urls }: Pick<Upstream, 'urls'>): ReplicaGroup {
    return this.#byUrls.get(urls) as ReplicaGroup
  }

  close(): void {
    this.configure({ upstreams: new Map() })
  }

  #watchNames(): void {
    const listed = new Set(this.#upstreams.flatMap(({ urls }): readonly string[] => urls))
    for (const [url, name] of this.#names) {
      if (listed.has(url)) continue
      name.close()
      this.#names.delete(url)
    }
    for (const url of listed) {
      if (this.#names.has(url) || !isName(new URL(url).hostname)) continue
      this.#names.set(url, new NameWatcher(url, this.#tools, (): void => this.#follow(url)))
    }
  }

  #follow(url: string): void {
    for (const upstream of this.#upstreams) if (upstream.urls.includes(url)) this.replicasOf(upstream).follow()
  }
}
