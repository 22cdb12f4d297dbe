import { randomUUID } from 'node:crypto'
import { type Clock, every, type Random, type Timer } from '../clock.ts'
import type { Policy } from '../policy/model.ts'
import { EventLoopShedder } from './event-loop/event-loop-shedder.ts'
import type { FleetMember } from './fleet/messages.ts'
import type { SheddingEvent, UpstreamStatus } from './status.ts'
import { TICK_MS } from './tuning.ts'
import { type Surroundings, UpstreamLimiter, type UpstreamSettings } from './upstream-limiter.ts'
import {
  type Admitter,
  type Outcome,
  type Permit,
  type ReplicaCall,
  type ReplicaJudge,
  type Shed,
  type Ticket,
  UNLIMITED,
  type UpstreamLoad,
  type Work,
} from './work.ts'

const LOOP_SAMPLE_MS = 10

type SheddingPolicy = Pick<Policy, 'shedding'> & { readonly upstreams: ReadonlyMap<string, UpstreamSettings> }

interface Tools {
  readonly clock: Clock
  readonly random: Random
  readonly onEvent?: (event: SheddingEvent) => void
}

/** Admission control for all upstreams, and for the gateway itself. */
export class Shedding implements Admitter, ReplicaJudge {
  /** The upstreams whose limits the fleet shares, by what the fleet calls them. */
  readonly shared = new Map<string, FleetMember>()
  readonly #surroundings: Surroundings
  readonly #eventLoop: EventLoopShedder
  #limiters = new Map<string, UpstreamLimiter>()
  /** Limiters that a reload removed, until their last waiter has had an answer. */
  readonly #retired = new Set<UpstreamLimiter>()
  #shadow = false
  readonly #ticker: Timer
  #loopTimer: Timer | undefined

  constructor({ clock, random, onEvent = (): void => {} }: Tools) {
    this.#surroundings = { clock, random, onEvent, gatewayId: randomUUID().slice(0, 13) }
    this.#eventLoop = new EventLoopShedder(clock)
    this.#ticker = every(clock, TICK_MS, (): void => this.#tick())
  }

  /** `replicasOf` gives the addresses behind an upstream's URLs. The fleet knows it by the URLs, which stay the same. */
  configure(policy: SheddingPolicy, replicasOf = ({ urls }: UpstreamSettings): readonly string[] => urls): void {
    const previous = this.#limiters
    this.#limiters = new Map()
    this.#shadow = policy.shedding.shadow
    this.shared.clear()
    for (const [name, upstream] of policy.upstreams) {
      const limiter = previous.get(name) ?? new UpstreamLimiter(name, this.#surroundings)
      previous.delete(name)
      limiter.configure(upstream, replicasOf(upstream), this.#shadow)
      this.#limiters.set(name, limiter)
      // A gateway in shadow mode cannot take part in a probe, so such gateways form their own fleet.
      const urls = upstream.urls.toSorted().join(' ') + (this.#shadow ? ' (shadow)' : '')
      // Two names for one service are two limits by intent.
      if (upstream.shared) this.shared.set(this.shared.has(urls) ? `${urls} ${name}` : urls, limiter.member)
      else limiter.member.receive({ leads: true, reports: [] })
    }
    for (const limiter of previous.values()) this.#retired.add(limiter)
  }

  watchEventLoop(): void {
    const { clock } = this.#surroundings
    const sinceMs = clock.nowMs()
    this.#loopTimer = clock.after(LOOP_SAMPLE_MS, (): void => {
      this.#eventLoop.endTurn(clock.nowMs() - sinceMs)
      this.watchEventLoop()
    })
  }

  screen(work: Work): Shed | undefined {
    if (this.#shadow) return undefined
    return this.#eventLoop.screen(work) ?? this.#limiters.get(work.upstream.name)?.dispatcher.screen(work)
  }

  acquire(work: Work, onTurn: (answer: Permit | Shed) => void): Permit | Shed | Ticket {
    // A request can outlive the policy that named its upstream.
    return this.#limiters.get(work.upstream.name)?.acquire(work, onTurn) ?? UNLIMITED
  }

  pickReplica(work: Work, urls: readonly string[], avoid: string | undefined, ranked?: readonly string[]): ReplicaCall {
    const limiter = this.#limiters.get(work.upstream.name)
    if (limiter?.replicas.urls === urls) return limiter.pickReplica(work, avoid, ranked)
    // It can outlive that policy's replicas too.
    const current = (ranked ?? urls).filter((url): boolean => url !== avoid && this.isInUse(work.upstream.name, url))
    const url =
      current[ranked ? 0 : Math.floor(this.#surroundings.random() * current.length)] ??
      (ranked ?? urls).find((each): boolean => each !== avoid) ??
      (avoid as string)
    return {
      url,
      slotless: false,
      firstByte(): void {},
      uploadBegan(): void {},
      uploadEnded(): void {},
      end: (outcome): Outcome => outcome,
    }
  }

  setReplicas(upstream: string, urls: readonly string[]): void {
    this.#limiters.get(upstream)?.replicas.configure(urls)
  }

  setUnwell(upstream: string, urls: ReadonlySet<string>): void {
    this.#limiters.get(upstream)?.replicas.setUnwell(urls)
  }

  isInUse(upstream: string, url: string): boolean {
    return this.#limiters.get(upstream)?.replicas.isInUse(url) === true
  }

  loads(): UpstreamLoad[] {
    return [...this.#limiters.values()].map((limiter): UpstreamLoad => limiter.load())
  }

  status(includeRoutes: boolean): UpstreamStatus[] {
    return [...this.#limiters.values()].map((limiter): UpstreamStatus => limiter.status(includeRoutes))
  }

  close(): void {
    this.#ticker.cancel()
    this.#loopTimer?.cancel()
  }

  #tick(): void {
    const { turnMs } = this.#eventLoop
    for (const limiter of this.#limiters.values()) limiter.tick(turnMs)
    for (const limiter of this.#retired) {
      limiter.tick(turnMs)
      if (limiter.dispatcher.allotment.queued === 0) this.#retired.delete(limiter)
    }
  }
}
