import { type Clock, every } from '../../../src/clock.ts'
import { EXCHANGE_MS, NEWS_LIFE_MS } from '../../../src/shedding/fleet.ts'
import { Shedding } from '../../../src/shedding/shedding.ts'

/**
 * Gateways on a virtual clock. They pass their reports as lua/fleet.lua has them do, which a real Redis cannot in
 * virtual time; fleet-exchange.test.ts covers the script.
 */
export class Fleet {
  /** Undefined for a gateway that is not running. */
  readonly gateways: (Shedding | undefined)[] = []
  connected = true
  readonly #stops = []
  /** What Redis would hold, by the fleet's name for the upstream. */
  readonly #stored = new Map()
  readonly #clock: Clock
  readonly #random: () => number
  readonly #policy

  constructor(policy, clock: Clock, random: () => number) {
    this.#policy = policy
    this.#clock = clock
    this.#random = random
  }

  /** `changes` sets this gateway's policy apart from the others'. */
  start(index: number, changes = {}) {
    const shedding = new Shedding({ clock: this.#clock, random: this.#random })
    shedding.configure({ ...this.#policy, ...changes })
    this.gateways[index] = shedding
    const [[upstream, member]] = shedding.shared
    this.#exchange(upstream, member)
    // Real gateways' timers are not in phase.
    let timer = this.#clock.after(this.#random() * EXCHANGE_MS, () => {
      timer = every(this.#clock, EXCHANGE_MS, () => this.#exchange(upstream, member))
    })
    this.#stops[index] = () => timer.cancel()
  }

  crash(index: number) {
    this.#stops[index]()
    this.gateways[index].close()
    this.gateways[index] = undefined
  }

  #exchange(upstream: string, member) {
    if (!this.connected) return
    const nowMs = this.#clock.nowMs()
    const stored = this.#stored.get(upstream) ?? { reports: new Map() }
    this.#stored.set(upstream, stored)
    const { reports, plan } = stored
    reports.set(member, { report: member.report, atMs: nowMs })
    for (const [peer, { atMs }] of reports) if (nowMs - atMs >= NEWS_LIFE_MS) reports.delete(peer)
    if (stored.leader === member) stored.plan = member.plan
    else if (!reports.has(stored.leader)) stored.leader = member
    const peers = [...reports].filter(([peer]) => peer !== member).map(([, { report }]) => report)
    member.hear({ leads: stored.leader === member, plan, peers })
  }
}
