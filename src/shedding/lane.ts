import type { Clock, Random } from '../clock.ts'
import { PRIORITIES, RANK } from '../policy/priority.ts'
import { type Bounds, Controller, clamp } from './controller.ts'
import { type FleetMember, type FleetNews, NEWS_LIFE_MS } from './fleet.ts'
import { Isolation } from './isolation.ts'
import { type Call, Meter } from './meter.ts'
import {
  EMPTY_READING,
  OPEN_PLAN,
  type Plan,
  type Reading,
  type Report,
  sumReadings,
  suspectAbove,
  unloadedMs,
  windowMs,
} from './plan.ts'
import { shareOf } from './shares.ts'
import { shed } from './shed.ts'
import { Slots } from './slots.ts'
import type { Outcome, Permit, Shed, UpstreamLoad, Work } from './work.ts'

/** How long a follower that sees a queue forming holds back by itself, while the plan is on its way. */
const BRAKE_MS = 600

/** One upstream on this gateway: its slots, their measurement, and its part in the fleet. */
export class Lane implements FleetMember {
  bounds: Bounds = { min: 1, max: Infinity }
  shadow = false
  readonly slots: Slots
  readonly meter = new Meter()
  plan: Plan = OPEN_PLAN
  report: Report = { step: 0, reading: EMPTY_READING, demand: [] }
  readonly #clock: Clock
  readonly #random: Random
  /** Undefined while another gateway leads. */
  #controller: Controller | undefined
  #isolation: Isolation | undefined
  #peers: readonly Report[] = []
  #newsMs = -Infinity
  #total: Reading = EMPTY_READING
  #peerLoad = 0
  #share = Infinity
  /** Slot-milliseconds of the share that went unused. It buys the fractional slot. */
  #creditMs = 0
  #clearMs = 0
  #tickMs: number
  /** In shadow mode, the share of each class that would have been shed. */
  #shadowLoss: readonly number[] = []
  #shadowDepth = 1

  constructor(clock: Clock, random: Random) {
    this.#clock = clock
    this.#random = random
    this.#tickMs = clock.nowMs()
    this.#controller = new Controller(OPEN_PLAN, this.#tickMs)
    this.slots = new Slots(clock, (work, nowMs): Permit => this.#issue(work, nowMs))
  }

  #issue(work: Work, nowMs: number): Permit {
    const rank = RANK[work.priority]
    const call = this.meter.begin(work.endpoint.name, rank, this.slots.inFlight + this.#peerLoad, nowMs)
    const wouldShed = this.shadow && this.#random() < (this.#shadowLoss[rank] ?? 0)
    return new SlotPermit(this, call, wouldShed ? shed('upstream', rank, this.#shadowDepth) : undefined)
  }

  end(call: Call, outcome: Outcome): void {
    const lingerMs = this.meter.end(call, outcome, this.#clock.nowMs())
    if (call.stuck) return
    if (lingerMs > 0) this.#clock.after(lingerMs, (): void => this.slots.free(call.rank))
    else this.slots.free(call.rank)
  }

  hear({ leads, plan, peers }: FleetNews): void {
    const nowMs = this.#clock.nowMs()
    const rejoined = nowMs - this.#newsMs > NEWS_LIFE_MS
    this.#newsMs = nowMs
    this.#peers = peers
    this.#isolation = undefined
    if (!leads) {
      this.#controller = undefined
      if (plan) this.#follow(plan, nowMs)
    } else if (!this.#controller || (rejoined && plan && peers.length > 0)) {
      this.#controller = new Controller(plan ?? this.plan, nowMs)
    }
    this.#apply(0, nowMs)
  }

  /** Forgets the fleet, as when the policy stops sharing this upstream. */
  standAlone(): void {
    this.hear({ leads: true, plan: undefined, peers: [] })
  }

  tick(): void {
    const nowMs = this.#clock.nowMs()
    const elapsedMs = nowMs - this.#tickMs
    if (elapsedMs <= 0) return
    this.#tickMs = nowMs
    if (nowMs - this.#newsMs > NEWS_LIFE_MS) this.#loseFleet(nowMs)

    const total = this.#total
    const reading = this.meter.read(
      {
        nowMs,
        elapsedMs,
        windowMs: windowMs(total),
        suspect:
          (this.#share < this.bounds.max && nowMs - this.slots.boundMs < 2 * windowMs(total)) ||
          (this.plan.limit < this.bounds.max && total.bound > 0) ||
          total.inFlight > suspectAbove(total),
        belowKnee: this.plan.limit < total.useful,
        inFlight: (): number => this.slots.inFlight,
      },
      (call): void => this.slots.free(call.rank),
    )
    this.slots.tick(elapsedMs, this.meter.latencyMs, nowMs)
    reading.bound = nowMs - this.slots.boundMs <= 2 * elapsedMs ? 1 : 0
    this.report = { step: this.plan.step, reading, demand: this.slots.demand(this.meter.latencyMs) }
    this.#total = sumReadings([this.report, ...this.#peers])
    this.#peerLoad = this.#total.inFlight - reading.inFlight

    if (this.#controller && !this.shadow) {
      const { step } = this.#controller.plan
      const inStep = this.plan.step === step && this.#peers.every((peer): boolean => peer.step === step)
      this.#follow(this.#controller.update(this.#total, inStep, this.bounds, nowMs), nowMs)
    }
    this.#apply(elapsedMs, nowMs)
  }

  #follow(plan: Plan, nowMs: number): void {
    this.plan = plan
    this.meter.follow(plan, nowMs)
  }

  #loseFleet(nowMs: number): void {
    if (this.#peers.length > 0) {
      this.#isolation = new Isolation(this.#steadyShare, this.#peers.length + 1, nowMs)
      this.#gatewaysBefore = this.#peers.length + 1
      this.#controller = undefined
      this.#peers = []
      this.#follow({ ...this.plan, step: this.plan.step + 1, phase: 'watch', limit: this.plan.steadyLimit }, nowMs)
    } else if (!this.#isolation) this.#controller ??= new Controller(this.plan, nowMs)
  }
  #steadyShare = Infinity
  #gatewaysBefore = 1

  #apply(elapsedMs: number, nowMs: number): void {
    if (this.shadow) {
      this.#estimateShadowLoss()
      this.slots.setCeilings(PRIORITIES.map((): number => Infinity))
    } else this.slots.setCeilings(this.#ceilings(elapsedMs, nowMs))
  }

  #ceilings(elapsedMs: number, nowMs: number): number[] {
    const { reading, demand } = this.report
    const { bounds } = this
    if (this.#isolation) {
      const own = { min: bounds.min / this.#gatewaysBefore, max: bounds.max / this.#gatewaysBefore }
      const ceilings = this.#isolation.ceilings(reading, this.meter.inflation > 8 || false, this.slots.boundMs, nowMs)
      this.#share = clamp(ceilings[0] ?? 0, own)
      return ceilings.map((ceiling): number => clamp(ceiling, own))
    }
    const limit = Math.min(Math.max(this.plan.limit, bounds.min), bounds.max - this.#total.stuck)
    if (this.#peers.length === 0 || limit === Infinity) {
      this.#share = this.#steadyShare = limit
      const brake = suspectAbove(reading, 2 + 6 / (this.#peers.length + 1))
      if (this.#peers.length === 0 || reading.inFlight <= brake - 1) this.#clearMs = nowMs
      const braking = nowMs > this.#clearMs && nowMs - this.#clearMs < BRAKE_MS
      return PRIORITIES.map((): number => Math.round(braking ? Math.max(brake, bounds.min) : limit))
    }
    const peers = this.#peers.map((peer): readonly number[] => peer.demand)
    const { slots, extra } = shareOf(limit, demand, peers)
    this.#share = slots
    if (this.plan.limit === this.plan.steadyLimit) this.#steadyShare = slots
    const horizonMs = Math.max(100, this.meter.latencyMs)
    const creditMs = this.#creditMs + (slots - this.slots.inFlight) * elapsedMs
    this.#creditMs = Math.max(-2 * horizonMs, Math.min(horizonMs / 2, creditMs))
    const whole = this.#creditMs >= 0 ? Math.ceil(slots) : Math.floor(slots)
    let borrowed = 0
    for (const each of extra) borrowed = Math.max(borrowed, each)
    const mayBorrow = limit < bounds.max - this.#total.stuck
    return extra.map((each): number =>
      each > 0 ? Math.ceil(slots + (mayBorrow ? borrowed : 0)) : each === 0 ? whole : 0,
    )
  }

  #estimateShadowLoss(): void {
    const total = this.#total
    const { reading } = this.report
    const overloaded = total.inFlight > Math.min(this.bounds.max, Math.max(this.bounds.min, suspectAbove(total)))
    const room = Math.min(reading.peakUseful, this.bounds.max / (this.#peers.length + 1))
    let leftPerMs = overloaded && reading.useful > 0 ? room / unloadedMs(reading) : Infinity
    const offered = this.slots.offered()
    this.#shadowDepth = offered.reduce((sum, perMs): number => sum + perMs) / leftPerMs
    this.#shadowLoss = offered.map((perMs): number => {
      const loss = Math.max(0, 1 - leftPerMs / perMs)
      leftPerMs = Math.max(0, leftPerMs - perMs)
      return loss
    })
  }

  load(upstream: string): UpstreamLoad {
    return {
      upstream,
      limit: Math.round(this.#isolation ? this.#share : clamp(this.plan.limit, this.bounds)),
      share: this.#share,
      inFlight: this.slots.inFlight,
      queued: this.slots.queued,
      gateways: this.#peers.length + 1,
      unloadedMs: this.meter.unloadedByEndpoint(),
    }
  }
}

class SlotPermit implements Permit {
  readonly kind = 'permit'
  readonly wouldShed: Shed | undefined
  readonly #lane: Lane
  #call: Call | undefined

  constructor(lane: Lane, call: Call, wouldShed: Shed | undefined) {
    this.#lane = lane
    this.#call = call
    this.wouldShed = wouldShed
  }

  release(outcome: Outcome): void {
    const call = this.#call
    this.#call = undefined
    if (call) this.#lane.end(call, outcome)
  }
}
