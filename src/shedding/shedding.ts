import { type Clock, every, type Random, type Timer } from '../clock.ts'
import type { Policy, Upstream } from '../policy/model.ts'
import { Lane, TICK_MS } from './lane.ts'
import { Saturation } from './saturation.ts'
import type { Admitter, Permit, Shed, Ticket, UpstreamLoad, Work } from './work.ts'

const LOOP_SAMPLE_MS = 10

type SheddingPolicy = Pick<Policy, 'shedding' | 'endpoints'> & {
  readonly upstreams: ReadonlyMap<string, Pick<Upstream, 'urls' | 'concurrency' | 'shared'>>
}

/** Admission control for all upstreams, and for the gateway itself. */
export class Shedding implements Admitter {
  /** The lanes whose limit the fleet shares, by what the fleet calls them. */
  readonly shared = new Map<string, Lane>()
  readonly #clock: Clock
  readonly #random: Random
  readonly #saturation: Saturation
  #lanes = new Map<string, Lane>()
  /** Lanes that a reload removed, until their last waiter has had an answer. */
  readonly #retired = new Set<Lane>()
  #shadow = false
  readonly #ticker: Timer
  #loopTimer: Timer | undefined

  constructor({ clock, random }: { clock: Clock; random: Random }) {
    this.#clock = clock
    this.#random = random
    this.#saturation = new Saturation(clock)
    this.#ticker = every(clock, TICK_MS, (): void => this.#tick())
  }

  configure(policy: SheddingPolicy): void {
    const previous = this.#lanes
    this.#lanes = new Map()
    this.#shadow = policy.shedding.shadow
    this.shared.clear()
    const endpoints = new Set(policy.endpoints.map(({ name }): string => name))
    for (const [name, upstream] of policy.upstreams) {
      const lane = previous.get(name) ?? new Lane(this.#clock, this.#random, this.#saturation)
      previous.delete(name)
      lane.configure(upstream.concurrency, this.#shadow, endpoints)
      this.#lanes.set(name, lane)
      // A gateway in shadow mode can neither lead a trial nor take part in one, so such gateways form their own fleet.
      const urls = upstream.urls.toSorted().join(' ') + (this.#shadow ? ' (shadow)' : '')
      // Two names for one service are two limits by intent.
      if (upstream.shared) this.shared.set(this.shared.has(urls) ? `${urls} ${name}` : urls, lane)
      else lane.hear({ leads: true, plan: undefined, peers: [] })
    }
    for (const lane of previous.values()) this.#retired.add(lane)
  }

  /** `refusalDelayMs` says how long refused connections wait to be read again, which is the event loop's other queue. */
  watchEventLoop(refusalDelayMs: () => number): void {
    const dueMs = this.#clock.nowMs() + LOOP_SAMPLE_MS
    this.#loopTimer = this.#clock.after(LOOP_SAMPLE_MS, (): void => {
      this.#saturation.observe(this.#clock.nowMs() - dueMs, refusalDelayMs())
      this.watchEventLoop(refusalDelayMs)
    })
  }

  screen(work: Work): Shed | undefined {
    if (this.#shadow) return undefined
    return this.#saturation.screen(work) ?? this.#lanes.get(work.upstream.name)?.screen(work)
  }

  acquire(work: Work, onTurn: (answer: Permit | Shed) => void): Permit | Shed | Ticket {
    // A request can outlive the policy that named its upstream.
    return this.#lanes.get(work.upstream.name)?.slots.acquire(work, onTurn) ?? UNLIMITED
  }

  loads(): UpstreamLoad[] {
    return [...this.#lanes].map(([name, lane]): UpstreamLoad => lane.load(name))
  }

  close(): void {
    this.#ticker.cancel()
    this.#loopTimer?.cancel()
  }

  #tick(): void {
    for (const lane of this.#lanes.values()) lane.tick()
    for (const lane of this.#retired) {
      lane.tick()
      if (lane.slots.queued === 0) this.#retired.delete(lane)
    }
  }
}

const UNLIMITED: Permit = { kind: 'permit', wouldShed: undefined, release(): void {} }
