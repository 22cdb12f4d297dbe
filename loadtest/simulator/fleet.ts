// The simulator's only contact with the production code.
import { type Clock, every, type Random, type Timer } from '../../src/clock.ts'
import type { Priority } from '../../src/policy/priority.ts'
import type { FleetMember, Grant, Mail, Post, Report } from '../../src/shedding/fleet/messages.ts'
import { Shedding } from '../../src/shedding/shedding.ts'
import type { SheddingEvent } from '../../src/shedding/status.ts'
import { FLEET, TICK_MS } from '../../src/shedding/tuning.ts'
import {
  type Outcome,
  outcomeOf,
  type Permit,
  type ReplicaCall,
  type Shed,
  type Ticket,
} from '../../src/shedding/work.ts'
import { type GatewaySettings, replicaCount, type Scenario } from './scenario.ts'

export interface FleetRequest {
  readonly priority: Priority
  readonly caller: string
  readonly method: string
  readonly path: string
  /** The name of the policy's pattern. */
  readonly endpoint: string
  readonly holdSlot: boolean
}

/** Either may be called before `send` returns, and again after the first `unreachable`. */
export interface FleetListener {
  refused(): void
  forward(replica: number, wouldShed: boolean): void
}

/** What the gateway learns of a call. Nothing follows `answered`, `leave` or a second `unreachable`. */
export interface FleetCall {
  /** Only for streamed answers. */
  firstByte(): void
  /** The answer has ended. A connection that broke is a 502. */
  answered(status: number): void
  /** The replica refused the connection. */
  unreachable(): void
  /** The client gave up. */
  leave(): void
}

interface Gateway {
  readonly shedding: Shedding
  timer: Timer
}

/** What Redis would hold about one upstream. */
interface Stored {
  leader: FleetMember
  ledAtMs: number
  readonly reports: Report[]
  readonly grants: Map<string, Grant[]>
}

/** Only clients time out here, whatever the scale. */
const UPSTREAM_TIMEOUT_MS = Infinity

/**
 * Gateways on a virtual clock. They pass their reports as lua/fleet.lua has them do, which a real Redis cannot in
 * virtual time; test/shedding/fleet/exchange.test.ts covers the script.
 */
export class Fleet {
  connected = true
  redisBytes = 0
  redisCalls = 0
  readonly events: SheddingEvent[] = []
  readonly #urls: string[]
  readonly #running = new Map<number, Gateway>()
  readonly #stored = new Map<string, Stored>()
  readonly #scenario: Scenario
  readonly #clock: Clock
  readonly #random: Random

  /** No gateway runs until `start`. */
  constructor(scenario: Scenario, clock: Clock, random: Random) {
    this.#scenario = scenario
    this.#clock = clock
    this.#random = random
    this.#urls = Array.from({ length: replicaCount(scenario) }, (_, replica): string => `${replica}`)
  }

  /** `changes` sets this gateway's policy apart from the others'. */
  start(index: number, changes: GatewaySettings = {}): void {
    const { concurrency = { min: 1, max: Infinity }, shadow = false } = { ...this.#scenario, ...changes }
    const onEvent = (event: SheddingEvent): unknown =>
      this.#running.keys().next().value === index && this.events.push(event)
    const shedding = new Shedding({ clock: this.#clock, random: this.#random, onEvent })
    const upstream = { urls: this.#urls, concurrency, shared: true, timeoutMs: UPSTREAM_TIMEOUT_MS }
    shedding.configure({ upstreams: new Map([['default', upstream]]), shedding: { shadow, status: 503 } })
    const exchange = (): void => {
      for (const [name, member] of shedding.shared) {
        const post = member.post()
        if (post && this.connected) member.receive(this.#exchange(name, member, post))
      }
    }
    const gateway: Gateway = {
      shedding,
      // Real gateways' timers are not in phase.
      timer: this.#clock.after(this.#random() * TICK_MS, (): void => {
        gateway.timer = every(this.#clock, TICK_MS, exchange)
      }),
    }
    this.#running.set(index, gateway)
  }

  crash(index: number): void {
    this.#running.get(index)?.timer.cancel()
    this.#running.get(index)?.shedding.close()
    this.#running.delete(index)
  }

  /** Any running gateway takes a request that names none, or one that is not running. */
  send(gateway: number | undefined, request: FleetRequest, listener: FleetListener): FleetCall {
    const { shedding } = this.#running.get(gateway ?? -1) ?? this.#any([...this.#running.values()])
    const { priority, caller, endpoint, method, path } = request
    const work = {
      priority,
      caller: { id: caller },
      endpoint: { name: endpoint, cost: 1 },
      upstream: { name: 'default' },
      method,
      segments: path.slice(1).split('/'),
    }
    let held: Permit | Shed | Ticket
    let attempt: ReplicaCall | undefined
    let retried = false
    const forward = (): void => {
      attempt = shedding.pickReplica(work, this.#urls, attempt?.url)
      if (attempt.slotless && held.kind === 'permit') held.park()
      listener.forward(Number(attempt.url), held.kind === 'permit' && held.wouldShed !== undefined)
    }
    const proceed = (answer: Permit | Shed | Ticket): void => {
      held = answer
      if (answer.kind === 'shed') listener.refused()
      if (answer.kind === 'permit') forward()
    }
    const end = (outcome: Outcome): void => {
      if (held.kind === 'ticket') held.cancel()
      if (held.kind === 'permit') held.release(attempt?.end(outcome) ?? outcome)
    }
    proceed(shedding.screen(work) ?? shedding.acquire(work, proceed))
    return {
      firstByte(): void {
        attempt?.firstByte()
        if (held.kind === 'permit') held.firstByte()
      },
      answered: (status): void => end(outcomeOf(status)),
      leave: (): void => end('abandoned'),
      unreachable(): void {
        if (retried) end('unreachable')
        else {
          retried = true
          attempt?.end('unreachable')
          forward()
        }
      },
    }
  }

  /** The first running gateway's view. */
  get shedding(): Shedding | undefined {
    return this.#running.values().next().value?.shedding
  }

  /** The changes since the last call, and how the bottlenecks stand now. */
  describe(): string {
    const changes = this.events.splice(0).map((event): string => {
      return `${event.kind === 'replica' ? `replica ${event.url}` : `#${event.id}`} ${event.state} (${event.reason})`
    })
    const bottlenecks = this.shedding?.status(true)[0]?.bottlenecks.map(({ id, state, limit, routes }): string => {
      const busiest = routes.slice(0, 8).map(({ route, priority, unloadedMs = 0 }): string => {
        return `${route.split('/')[1]}:${priority.slice(0, 2)} ${Number(unloadedMs.toPrecision(2))}`
      })
      return `#${id} ${state} at ${Number(limit.toPrecision(2))} [${busiest.join(', ')}]`
    })
    return [...changes, ...(bottlenecks ?? [])].join('; ')
  }

  #any<Item>(items: readonly Item[]): Item {
    return items[Math.floor(this.#random() * items.length)] as Item
  }

  #exchange(upstream: string, member: FleetMember, { report, grants }: Post): Mail {
    const nowMs = this.#clock.nowMs()
    const stored: Stored = this.#stored.get(upstream) ?? {
      leader: member,
      ledAtMs: nowMs,
      reports: [],
      grants: new Map(),
    }
    this.#stored.set(upstream, stored)
    let mail: Mail
    if (stored.leader === member || nowMs - stored.ledAtMs >= FLEET.lifeMs) {
      Object.assign(stored, { leader: member, ledAtMs: nowMs })
      for (const [id, each] of grants) stored.grants.set(id, [...(stored.grants.get(id) ?? []), ...each])
      mail = { leads: true, reports: stored.reports.splice(0) }
    } else {
      if (report) stored.reports.push(report)
      mail = { leads: false, grants: stored.grants.get(member.gatewayId) ?? [] }
      stored.grants.delete(member.gatewayId)
    }
    this.redisCalls++
    if (this.#scenario.weighsMessages) this.redisBytes += JSON.stringify([report, [...grants], mail]).length
    return mail
  }
}
