import type { Clock, Random } from '../clock.ts'
import { RANK } from '../policy/priority.ts'
import { Allowance, forAll } from './allowance.ts'
import type { Call } from './calls.ts'
import { Controller } from './controller.ts'
import { type FleetMember, type FleetNews, NEWS_LIFE_MS } from './fleet.ts'
import { Isolation } from './isolation.ts'
import { Meter } from './meter.ts'
import {
  type Bounds,
  clamp,
  EMPTY_READING,
  OPEN_PLAN,
  type Plan,
  type Reading,
  type Report,
  sumReadings,
} from './plan.ts'
import { Shadow } from './shadow.ts'
import { shed } from './shed.ts'
import { Slots } from './slots.ts'
import type { Outcome, Permit, Shed, UpstreamLoad, Work } from './work.ts'

export const TICK_MS = 50
const MIN_TICK_MS = 10
/** A tick comes early once the number in flight has grown by this factor, and by this many calls more. */
const SURGE = 1.05
const SURGE_CALLS = 8
/** No scout call is sent after a shorter silence, however fast the upstream. */
const MIN_SILENCE_MS = 150

/** One upstream on this gateway: its slots, their measurement, and its part in the fleet. */
export class Lane implements FleetMember {
  readonly slots: Slots
  plan: Plan = OPEN_PLAN
  report: Report = { step: 0, reading: EMPTY_READING, demand: [] }
  readonly #clock: Clock
  readonly #random: Random
  readonly #loop: { readonly late: boolean }
  readonly #meter: Meter
  readonly #allowance = new Allowance()
  #bounds: Bounds = { min: 1, max: Infinity }
  #shadow: Shadow | undefined
  /** Set while this gateway makes the plan. */
  #controller: Controller | undefined
  #isolation: Isolation | undefined
  #peers: readonly Report[] = []
  #fleet: Reading = EMPTY_READING
  #newsMs = -Infinity
  #tickMs: number

  constructor(clock: Clock, random: Random, loop: { readonly late: boolean }) {
    this.#loop = loop
    this.#clock = clock
    this.#random = random
    this.#tickMs = clock.nowMs()
    this.#meter = new Meter(clock, (rank): void => this.slots.free(rank))
    this.slots = new Slots(clock, (work, nowMs): Permit => this.#issue(work, nowMs))
  }

  configure(bounds: Bounds, shadow: boolean, endpoints: ReadonlySet<string>): void {
    this.#bounds = bounds
    this.#meter.profiles.retain(endpoints)
    if (shadow !== (this.#shadow !== undefined)) {
      this.#shadow = shadow ? new Shadow(this.#random) : undefined
      this.#controller = undefined
      this.#follow({ ...OPEN_PLAN, step: this.plan.step + 1 })
    }
    this.#setCeilings(this.#clock.nowMs())
  }

  screen(work: Work): Shed | undefined {
    if (this.plan.limit === Infinity) this.#tickIfSurging()
    const { dead, profiles } = this.#meter
    const rank = RANK[work.priority]
    // A limit that the policy fixes is the only one, and a critical call is always worth a try.
    if (dead.any && rank > 0 && this.#bounds.min < this.#bounds.max) {
      if (dead.refuses(profiles.of(work.endpoint.name, rank), this.#clock.nowMs())) return shed('upstream', rank, 2)
    }
    return this.slots.screen(work)
  }

  hear({ leads, plan, peers }: FleetNews): void {
    const nowMs = this.#clock.nowMs()
    const rejoined = nowMs - this.#newsMs > NEWS_LIFE_MS
    this.#newsMs = nowMs
    this.#peers = peers
    this.#isolation = undefined
    if (!leads) {
      this.#controller = undefined
      if (plan && !this.#shadow) this.#follow(plan)
    } else if (!this.#controller || (rejoined && plan && peers.length > 0)) {
      this.#controller = new Controller(plan ?? this.plan, nowMs)
    }
    this.#setCeilings(nowMs)
  }

  tick(): void {
    const nowMs = this.#clock.nowMs()
    const elapsedMs = nowMs - this.#tickMs
    if (elapsedMs < 1) return
    this.#tickMs = nowMs
    if (nowMs - this.#newsMs > NEWS_LIFE_MS) this.#goWithoutNews(nowMs)

    const { slots } = this
    const meter = this.#meter
    meter.calls.scan(nowMs, elapsedMs, meter.latencyMs, 2 * Math.max(0, elapsedMs - TICK_MS))
    const reading = meter.read(slots.inFlight, this.#fleet, elapsedMs, nowMs)
    slots.tick(elapsedMs, meter.latencyMs, nowMs)
    // Two ticks, so that no exchange misses it.
    reading.bound = nowMs - slots.boundMs <= elapsedMs + TICK_MS ? 1 : 0
    reading.refused = nowMs - slots.refusedMs <= elapsedMs + TICK_MS ? 1 : 0
    reading.late = this.#loop.late ? 1 : 0
    this.report = { step: this.plan.step, reading, demand: slots.demand(meter.latencyMs) }
    this.#fleet = sumReadings([this.report, ...this.#peers])

    if (this.#shadow) this.#shadow.update(reading, this.#fleet, this.#bounds, slots.offered())
    else if (this.#controller) {
      const { step } = this.#controller.plan
      const inStep = [this.report, ...this.#peers].every((report): boolean => report.step === step)
      this.#follow(this.#controller.update(this.#fleet, inStep, this.#bounds, nowMs))
    }
    this.#allowance.account(slots.inFlight, elapsedMs, meter.latencyMs)
    this.#setCeilings(nowMs)
  }

  load(upstream: string): UpstreamLoad {
    const limit = this.#isolation?.share ?? clamp(this.plan.limit, this.#bounds)
    return {
      upstream,
      limit: Math.round(limit),
      share: Math.round(this.#isolation || this.#shadow ? limit : this.#allowance.share),
      inFlight: this.slots.inFlight,
      queued: this.slots.queued,
      gateways: this.#peers.length + 1,
      unloadedMs: this.#meter.profiles.unloadedMs(),
    }
  }

  /** A surge can bury an open upstream between two ticks. */
  #tickIfSurging(): void {
    const surging = this.slots.inFlight > SURGE * this.report.reading.inFlight + SURGE_CALLS
    if (surging && this.#clock.nowMs() - this.#tickMs >= MIN_TICK_MS) this.tick()
  }

  #issue(work: Work, nowMs: number): Permit {
    const rank = RANK[work.priority]
    const load = this.slots.inFlight + this.#fleet.inFlight - this.report.reading.inFlight
    const call = this.#meter.begin(work.endpoint.name, rank, load, nowMs)
    return new SlotPermit(this.#meter, call, this.#shadow?.wouldShed(rank))
  }

  #follow(plan: Plan): void {
    this.plan = plan
    this.#meter.follow(plan)
  }

  #goWithoutNews(nowMs: number): void {
    if (this.#peers.length > 0) {
      const { step, limit, steadyLimit } = this.plan
      const lastShare = limit === Infinity ? limit : (this.#allowance.share * steadyLimit) / limit
      this.#isolation = new Isolation(lastShare, steadyLimit >= this.#bounds.max, this.#peers.length + 1, nowMs)
      this.#controller = undefined
      this.#peers = []
      this.#follow({ ...this.plan, step: step + 1, phase: 'watch', lesson: 'nothing', limit: steadyLimit })
    } else if (!this.#isolation) this.#controller ??= new Controller(this.plan, nowMs)
  }

  #setCeilings(nowMs: number): void {
    this.slots.setCeilings(this.#shadow ? forAll(Infinity) : this.#ceilings(nowMs))
  }

  #ceilings(nowMs: number): number[] {
    const bounds = this.#bounds
    if (this.#isolation) return this.#isolation.ceilings(this.report.reading, bounds, this.slots.boundMs, nowMs)
    // Stuck calls hold no slot, but the policy's maximum counts them.
    const max = bounds.max - this.#fleet.stuck
    const limit = Math.min(Math.max(this.plan.limit, bounds.min), max)
    const ceilings = this.#allowance.ceilings(limit, limit === max, bounds, this.report, this.#peers, nowMs)
    // With every slot held by a call that hangs, only a new call can find out that the upstream still answers.
    const { calls, latencyMs } = this.#meter
    const silent = calls.young === 0 && nowMs - calls.movedMs > Math.max(MIN_SILENCE_MS, 2 * latencyMs)
    const scout = silent ? Math.min(this.slots.inFlight + 1, max) : 0
    return ceilings.map((ceiling): number => (ceiling > 0 ? Math.max(ceiling, scout) : 0))
  }
}

class SlotPermit implements Permit {
  readonly kind = 'permit'
  readonly wouldShed: Shed | undefined
  readonly #meter: Meter
  #call: Call | undefined

  constructor(meter: Meter, call: Call, wouldShed: Shed | undefined) {
    this.#meter = meter
    this.#call = call
    this.wouldShed = wouldShed
  }

  release(outcome: Outcome): void {
    const call = this.#call
    this.#call = undefined
    if (call) this.#meter.end(call, outcome)
  }
}
