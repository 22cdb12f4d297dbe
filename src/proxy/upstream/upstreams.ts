import type { Log } from '../../log.ts'
import type { Policy, Upstream } from '../../policy/model.ts'
import { Replica } from './replica.ts'

/** The connections to every upstream. A replica whose settings a reload leaves unchanged keeps its connections. */
export class Upstreams {
  readonly #log: Log
  /** By an upstream's `urls`, so that a request finds the replicas of the policy that it arrived under. */
  readonly #byUrls = new WeakMap<readonly string[], ReadonlyMap<string, Replica>>()
  #replicas = new Map<string, Replica>()

  constructor(log: Log) {
    this.#log = log
  }

  configure(policy: Pick<Policy, 'upstreams'>): void {
    const previous = this.#replicas
    this.#replicas = new Map()
    for (const upstream of policy.upstreams.values()) {
      const replicas = upstream.urls.map((url): [string, Replica] => {
        const key = JSON.stringify([upstream.name, url, upstream.ca, upstream.host, upstream.connectTimeoutMs])
        const replica = previous.get(key) ?? new Replica(url, upstream, this.#log)
        previous.delete(key)
        this.#replicas.set(key, replica)
        return [url, replica]
      })
      this.#byUrls.set(upstream.urls, new Map(replicas))
    }
    for (const replica of previous.values()) replica.retire()
  }

  /** By URL. */
  replicasOf({ urls }: Upstream): ReadonlyMap<string, Replica> {
    return this.#byUrls.get(urls) as ReadonlyMap<string, Replica>
  }

  close(): void {
    this.configure({ upstreams: new Map() })
  }
}
