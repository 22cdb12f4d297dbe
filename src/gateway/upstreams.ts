import type { Log } from '../log.ts'
import type { Policy } from '../policy/model.ts'
import { Replica } from './replica.ts'

/** Spreads one upstream's calls over its replicas. */
export class Balancer {
  readonly replicas: readonly Replica[]
  #turn = 0

  constructor(replicas: readonly Replica[]) {
    this.replicas = replicas
  }

  /** The usable replica with the least in flight, taking turns on a tie. With none usable, any is worth a try. */
  pick(avoid: Replica | undefined): Replica {
    const { replicas } = this
    this.#turn = (this.#turn + 1) % replicas.length
    let best: Replica | undefined
    for (let offset = 0; offset < replicas.length; offset++) {
      const replica = replicas[(this.#turn + offset) % replicas.length] as Replica
      if (replica !== avoid && replica.usable && (!best || replica.inFlight < best.inFlight)) best = replica
    }
    return best ?? (avoid?.up ? avoid : (replicas[this.#turn] as Replica))
  }
}

/** One policy's upstreams. Replicas whose settings are unchanged carry over from `previous` with their connections. */
export class Upstreams {
  readonly #balancers = new Map<string, Balancer>()
  readonly #replicas = new Map<string, Replica>()

  constructor(policy: Policy, log: Log, previous?: Upstreams) {
    const kept = previous ? previous.#replicas : undefined
    for (const upstream of policy.upstreams.values()) {
      const replicas = upstream.urls.map((url) => {
        const key = JSON.stringify([upstream.name, url, upstream.ca, upstream.host, upstream.connectTimeoutMs])
        const replica = this.#replicas.get(key) ?? kept?.get(key) ?? new Replica(url, upstream, log)
        this.#replicas.set(key, replica)
        return replica
      })
      this.#balancers.set(upstream.name, new Balancer(replicas))
    }
  }

  balancer(name: string): Balancer {
    return this.#balancers.get(name) as Balancer
  }

  list(): { upstream: string; url: string; up: boolean }[] {
    return [...this.#balancers].flatMap(([upstream, { replicas }]) =>
      replicas.map(({ url, up }) => ({ upstream, url, up })),
    )
  }

  /** Closes the connections that `successor` has no use for. */
  retire(successor?: Upstreams): void {
    const kept = successor ? successor.#replicas : undefined
    for (const [key, replica] of this.#replicas) if (!kept?.has(key)) replica.retire()
  }
}
