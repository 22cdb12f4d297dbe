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
  readonly #reports = new Map()
  #leader
  #plan
  readonly #clock: Clock
  readonly #random: () => number
  readonly #policy

  constructor(policy, clock: Clock, random: () => number) {
    this.#policy = policy
    this.#clock = clock
    this.#random = random
  }

  start(index: number) {
    const shedding = new Shedding({ clock: this.#clock, random: this.#random })
    shedding.configure(this.#policy)
    this.gateways[index] = shedding
    const [member] = shedding.shared.values()
    this.#exchange(member)
    // Real gateways' timers are not in phase.
    let timer = this.#clock.after(this.#random() * EXCHANGE_MS, () => {
      timer = every(this.#clock, EXCHANGE_MS, () => this.#exchange(member))
    })
    this.#stops[index] = () => timer.cancel()
  }

  crash(index: number) {
    this.#stops[index]()
    this.gateways[index].close()
    this.gateways[index] = undefined
  }

  #exchange(member) {
    if (!this.connected) return
    const nowMs = this.#clock.nowMs()
    this.#reports.set(member, { report: member.report, atMs: nowMs })
    for (const [peer, { atMs }] of this.#reports) if (nowMs - atMs >= NEWS_LIFE_MS) this.#reports.delete(peer)
    const plan = this.#plan
    if (this.#leader === member) this.#plan = member.plan
    else if (!this.#reports.has(this.#leader)) this.#leader = member
    const peers = [...this.#reports].filter(([peer]) => peer !== member).map(([, { report }]) => report)
    member.hear({ leads: this.#leader === member, plan, peers })
  }
}
