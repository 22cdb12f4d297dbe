// The simulator's only contact with the production code.
import { type Clock, every, type Random, type Timer } from '../../src/clock.ts'
import type { Priority } from '../../src/policy/priority.ts'
import { EXCHANGE_MS, type FleetMember, NEWS_LIFE_MS } from '../../src/shedding/fleet.ts'
import type { Plan, Report } from '../../src/shedding/plan.ts'
import { Shedding } from '../../src/shedding/shedding.ts'
import type { Outcome, Permit, Shed, Ticket } from '../../src/shedding/work.ts'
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
  /** By replica. */
  readonly inFlight: number[]
  timer: Timer
}

interface Stored {
  readonly reports: Map<FleetMember, { report: Report; atMs: number }>
  leader?: FleetMember
  plan?: Plan
}

/**
 * Gateways on a virtual clock. They pass their reports as lua/fleet.lua has them do, which a real Redis cannot in
 * virtual time; fleet-exchange.test.ts covers the script.
 */
export class Fleet {
  connected = true
  redisBytes = 0
  redisCalls = 0
  readonly #running = new Map<number, Gateway>()
  /** What Redis would hold, by the fleet's name for the upstream. */
  readonly #stored = new Map<string, Stored>()
  readonly #scenario: Scenario
  readonly #clock: Clock
  readonly #random: Random

  /** No gateway runs until `start`. */
  constructor(scenario: Scenario, clock: Clock, random: Random) {
    this.#scenario = scenario
    this.#clock = clock
    this.#random = random
  }

  /** `changes` sets this gateway's policy apart from the others'. */
  start(index: number, changes: GatewaySettings = {}): void {
    const { concurrency = { min: 1, max: Infinity }, shadow = false } = { ...this.#scenario, ...changes }
    const shedding = new Shedding({ clock: this.#clock, random: this.#random })
    const upstreams = new Map([['default', { urls: ['http://service'], concurrency, shared: true }]])
    shedding.configure({ upstreams, endpoints: [], shedding: { shadow, status: 503 } })
    const exchange = (): void => {
      for (const [upstream, member] of shedding.shared) this.#exchange(upstream, member)
    }
    exchange()
    const gateway: Gateway = {
      shedding,
      inFlight: Array(replicaCount(this.#scenario)).fill(0),
      // Real gateways' timers are not in phase.
      timer: this.#clock.after(this.#random() * EXCHANGE_MS, (): void => {
        gateway.timer = every(this.#clock, EXCHANGE_MS, exchange)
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
    const { shedding, inFlight } = this.#running.get(gateway ?? -1) ?? this.#any([...this.#running.values()])
    const { priority, caller, endpoint } = request
    const work = {
      priority,
      caller: { id: caller },
      endpoint: { name: endpoint, cost: 1 },
      upstream: { name: 'default' },
    }
    let held: Permit | Shed | Ticket
    let replica = -1
    let retried = false
    const count = (change: number): void => {
      inFlight[replica] = (inFlight[replica] ?? 0) + change
    }
    const forward = (): void => {
      replica = this.#leastBusy(inFlight, replica)
      count(1)
      listener.forward(replica, held.kind === 'permit' && held.wouldShed !== undefined)
    }
    const proceed = (answer: Permit | Shed | Ticket): void => {
      held = answer
      if (answer.kind === 'shed') listener.refused()
      if (answer.kind === 'permit') forward()
    }
    const end = (outcome: Outcome): void => {
      if (held.kind === 'ticket') held.cancel()
      if (held.kind !== 'permit') return
      count(-1)
      held.release(outcome)
    }
    proceed(shedding.screen(work) ?? shedding.acquire(work, proceed))
    return {
      firstByte(): void {},
      answered: (status): void => end(outcomeOf(status)),
      leave: (): void => end('abandoned'),
      unreachable(): void {
        if (retried) end('failed')
        else {
          retried = true
          count(-1)
          forward()
        }
      },
    }
  }

  /** The state of the gateways, which `trace` prints whenever it changes. */
  describe(): string {
    const [gateway] = this.#running.values()
    const [lane] = gateway?.shedding.shared.values() ?? []
    return lane ? `${lane.plan.phase} ${lane.plan.lesson} limit ${Number(lane.plan.limit.toPrecision(2))}` : ''
  }

  #any<Item>(items: readonly Item[]): Item {
    return items[Math.floor(this.#random() * items.length)] as Item
  }

  #leastBusy(inFlight: readonly number[], avoided: number): number {
    if (inFlight.length === 1) return 0
    const loads = inFlight.map((calls, replica): number => (replica === avoided ? Infinity : calls))
    const least = Math.min(...loads)
    return this.#any([...loads.keys()].filter((replica): boolean => loads[replica] === least))
  }

  #exchange(upstream: string, member: FleetMember): void {
    if (!this.connected) return
    const nowMs = this.#clock.nowMs()
    const stored: Stored = this.#stored.get(upstream) ?? { reports: new Map() }
    this.#stored.set(upstream, stored)
    const { reports, plan } = stored
    reports.set(member, { report: member.report, atMs: nowMs })
    for (const [peer, { atMs }] of reports) if (nowMs - atMs >= NEWS_LIFE_MS) reports.delete(peer)
    if (stored.leader === member) stored.plan = member.plan
    else if (!stored.leader || !reports.has(stored.leader)) stored.leader = member
    const peers = [...reports].filter(([peer]): boolean => peer !== member).map(([, { report }]): Report => report)
    this.redisCalls++
    // Every report is about as long as this gateway's own.
    this.redisBytes += JSON.stringify(member.report).length * reports.size
    member.hear({ leads: stored.leader === member, plan, peers })
  }
}

function outcomeOf(status: number): Outcome {
  if (status < 400) return 'served'
  if (status < 500) return 'declined'
  return status === 503 ? 'rejected' : 'failed'
}
