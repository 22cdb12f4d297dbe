import { clamp } from '../average.ts'
import type { Change } from '../fleet/messages.ts'
import { type Baseline, mayBeCached } from '../measure/baseline.ts'
import { usualPerMsOf } from '../measure/pace.ts'
import { callsToMeasure, type Pressure, type Reading, readingOf } from '../measure/reading.ts'
import type { RouteStats } from '../measure/route-stats.ts'
import { ThroughputWindow } from '../measure/throughput-window.ts'
import type { Tick } from '../measure/tick.ts'
import type { Reason } from '../status.ts'
import { FLEET, LIMIT, PACING, QUEUE } from '../tuning.ts'
import { wronglyBlamed } from './acquittal.ts'
import { Allowance } from './allowance.ts'
import { bystandersInFlight, markBystanders } from './bystanders.ts'
import { Capacity } from './capacity.ts'
import { mayBeChance } from './chance.ts'
import { raiseBaselines, slowOtherClasses } from './corrections.ts'
import { Hogs } from './hogs.ts'
import { Pacer, type Verdict } from './pacer.ts'
import type { ProbeResult } from './probe.ts'
import { afterProbe, startProbing } from './probing.ts'
import { weighPromptness } from './promptness.ts'
import { limitOf, type Probing, type State, type Suspected } from './state.ts'
import { secondLook } from './suspicion.ts'
import { Watchdog } from './watchdog.ts'

export interface Owner {
  changed(change: Change): void
  /** Returns whether the probe's result has moved routes in or out, so that it says nothing of those here now. */
  regroupAfterProbe(bottleneck: Bottleneck, result: ProbeResult, tick: Tick): boolean
  /** Whether another bottleneck has long routes with more calls in flight than have been harmless. */
  hasLongSurge(beside: Bottleneck): boolean
}

/** Routes that are limited together, and the state machine that finds their limit. docs/shedding.md draws it. */
export class Bottleneck {
  readonly id: number
  readonly routes = new Set<RouteStats>()
  state: State
  limit: number
  reading: Reading = readingOf([])
  pressure: Pressure = { throttled: false, waiting: [], heldRank: Infinity, backlogMs: 0 }
  /** When it last had late calls, held a request back or was not open. */
  troubledMs = -Infinity
  /** When it was last open, on time, or answering enough for its calls in flight. */
  explainedMs = Infinity
  /** How long it has got under a third of its known capacity done, although it has the calls for more. */
  starvedMs = 0
  /** Whether it is visibly delivering the capacity that was found. Only then is the excess refused. */
  delivering = false
  /** Answers a millisecond, as of the last window in which no client gave up. */
  deliveredPerMs = 0
  readonly hogs: Hogs = new Hogs(this)
  allowance = new Allowance(this.routes)
  readonly #owner: Owner
  #window = new ThroughputWindow(this.routes)
  readonly #watchdog = new Watchdog(this)

  constructor(id: number, state: State, owner: Owner) {
    this.id = id
    this.state = state
    this.limit = limitOf(state)
    this.#owner = owner
  }

  get capacity(): Capacity | undefined {
    return 'capacity' in this.state ? this.state.capacity : undefined
  }

  /** Whether it is limited, with no longer a queue than the limit leaves. */
  get withinMargin(): boolean {
    const { inFlight, estimatedWorkers } = this.reading
    return this.state.name === 'limited' && inFlight <= LIMIT.slowdown * estimatedWorkers + 2
  }

  /** Its answers as a multiple of what was usual while its calls were on time. */
  get throughputRatio(): number {
    return this.reading.answersPerMs / usualPerMsOf(this.routes)
  }

  /** The highest class whose calls are late for no known cause. A single call counts if no later one has passed it. */
  lateRank(heardMs: number): number {
    if (this.state.name !== 'open' && this.state.name !== 'suspected') return Infinity
    const uncached = [...this.routes].filter(({ baseline }): boolean => !mayBeCached(baseline))
    const passedMs = Math.max(...uncached.map(({ sentMs }): number => sentMs.answered))
    const isStuck = ({ known, lateMs }: Baseline): boolean => known && passedMs < heardMs - lateMs
    const late = [...this.routes].filter(
      ({ late, hung, baseline }): boolean => late > 0 && !hung && (!this.reading.onTime || isStuck(baseline)),
    )
    return Math.min(...late.map(({ rank }): number => rank))
  }

  update(pressure: Pressure, tick: Tick): void {
    markBystanders(this.routes)
    const reading = readingOf(this.routes)
    const held = pressure.throttled || this.state.name !== 'open' || this.hogs.outside
    this.pressure = pressure
    this.reading = reading
    if (held || !reading.onTime) this.troubledMs = tick.nowMs
    if (pressure.throttled && this.capacity) this.capacity.throttledMs = tick.nowMs
    for (const route of this.routes) {
      const slowed = route.learn(reading, held, tick)
      // Only a sudden step is passed on. Latency that has crept up may be a queue after all.
      if (slowed && route.pace.paused) slowOtherClasses(route, this.routes)
    }
    const window = this.#measure(tick)
    if (!this.#watchdog.interrupts(tick.nowMs)) this.#step(window, tick)
    this.limit = limitOf(this.state)
    if (this.capacity) this.allowance.update(this.state.name !== 'limited', pressure, tick)
    // Slower replicas hold more calls than the baselines say.
    const workers = Math.max(reading.estimatedWorkers, (this.capacity?.spanMs ?? 0) * reading.answersPerMs)
    const explained = reading.onTime || reading.inFlight <= PACING.gain * workers
    if (explained || this.state.name === 'open') this.explainedMs = tick.nowMs
    const starved = !explained && PACING.gain * workers < (this.capacity?.workers ?? 0)
    this.starvedMs = starved ? this.starvedMs + tick.elapsedMs : 0
    this.delivering = this.capacity?.filled === true && !this.#isUnexplained(tick.nowMs)
  }

  enter(state: State, reason: Reason): void {
    this.#window = new ThroughputWindow(this.routes)
    this.#change(state, reason)
  }

  /** Starts the search over, because its routes have changed. */
  suspect(reason: Reason): void {
    const { inFlight, estimatedWorkers } = readingOf(this.routes)
    // A little under what is in flight, since only a limit that holds requests back can show a queue.
    const limit = Math.max(inFlight / LIMIT.inflated, 2 * estimatedWorkers + PACING.spareSlots)
    this.enter({ name: 'suspected', limit }, reason)
  }

  /** Routes have left, and their part of the limit goes with them. */
  split(): void {
    const { state } = this
    const { inFlight, estimatedWorkers } = readingOf(this.routes)
    const limit = Math.min(this.limit, Math.max(inFlight, PACING.gain * estimatedWorkers + PACING.spareSlots))
    this.capacity?.forgetGrowth()
    // The measurement goes on, or routes that leave one after another would put it off for ever.
    if (state.name === 'open') this.#change({ name: 'open', pacer: new Pacer(limit) }, 'split')
    else this.#change(state.name === 'suspected' ? { ...state, limit } : state, 'split')
  }

  /** Whether its calls in flight have been too many for its answers, for longer than its slowest calls take. */
  #isUnexplained(nowMs: number): boolean {
    const { unloadedMs, spread } = this.reading
    return nowMs - this.explainedMs > Math.max(QUEUE.shortWaitMs, (1 + spread) * unloadedMs)
  }

  #change(state: State, reason: Reason): void {
    // A service that has filled up may no longer reach the throughput that it once did.
    if (state.name === 'limited') for (const route of this.routes) route.peakWorkers = 0
    this.state = state
    this.limit = limitOf(state)
    if (state.name === 'open') this.allowance = new Allowance(this.routes)
    this.#owner.changed({ id: this.id, state: state.name, reason, limit: Math.round(this.limit) })
  }

  /** Returns the window, if this tick completes it. */
  #measure({ elapsedMs, gateways, nowMs }: Tick): ThroughputWindow | undefined {
    const window = this.#window
    const { state } = this
    const { name } = state
    window.add(this.reading, this.pressure, elapsedMs)
    // While the queue is long, a rough figure soon is worth more than an exact one.
    const rough = LIMIT.calls * clamp(2 * this.reading.spread, 1, 4)
    const hurried =
      name === 'suspected' || (name === 'limited' && window.crowding > 2 * LIMIT.slowdown && window.throttled)
    if (!window.holds(hurried ? rough : callsToMeasure(this.reading), gateways)) return undefined
    this.#window = new ThroughputWindow(this.routes)
    if (window.count('dropped') === 0) this.deliveredPerMs = window.count('answered') / window.elapsedMs
    // Calls that are sent during a cut meet less of a queue than the others did.
    const alike = name !== 'probing' || state.probe.draining
    if (alike && this.troubledMs > nowMs - window.elapsedMs) weighPromptness(this.routes, window)
    return window
  }

  #step(window: ThroughputWindow | undefined, tick: Tick): void {
    const { state, routes, reading, pressure } = this
    const { nowMs, mode } = tick
    if (state.name === 'open') {
      const queueing = state.pacer.update(routes, reading, pressure, tick)
      const rejecting = window !== undefined && window.excessRejected >= LIMIT.failures / 2
      if (!queueing && !rejecting) return
      // The queue is never again as long as now, so even part of a measurement tells who is outside it.
      weighPromptness(this.routes, this.#window)
      this.enter(
        { name: 'suspected', limit: state.pacer.limit, paced: !state.pacer.wary },
        queueing ? 'calls-late' : 'calls-refused',
      )
    } else if (state.name === 'suspected' && window) {
      this.#judgeSuspicion(state, window, tick)
    } else if (state.name === 'probing') {
      this.#followProbe(state, tick)
    } else if (state.name === 'limited') {
      const { capacity } = state
      const reason = window && capacity.track(window, tick, tick.slowReplicasMs(this.id))
      const unneeded = nowMs - capacity.throttledMs > LIMIT.memoryMs
      // An overload that returns brings more answers. Fewer show a slower service, which the old limit would starve.
      const slower = this.#isUnexplained(nowMs) && this.throughputRatio < 1
      const outdated = capacity.slack && pressure.throttled && slower
      if (unneeded || outdated || mode === 'shadow') this.#open(this.limit, 'load-passed', 'slower')
      else if (window && reason) this.#probe(window, reason, tick)
    }
  }

  #judgeSuspicion({ limit, paced }: Suspected, window: ThroughputWindow, tick: Tick): void {
    const { mode, turnMs, nowMs } = tick
    const reason = secondLook(this, window, paced)
    // An answer may wait a turn to be read. Sending fewer calls would shorten that too, and pass for a queue clearing.
    const delayMs = Math.max(0, window.crowding - 1) * this.reading.unloadedMs
    if (reason === 'calls-late' && delayMs < 2 * turnMs) return
    if (reason === 'long-tail') {
      raiseBaselines(this.routes, window, nowMs)
      this.#open(limit, reason)
    } else if (reason === 'undecided') {
      // A longer queue delays the bystanders too, or shows that they are outside it.
      const more = (LIMIT.gain - 1) * Math.max(PACING.spareSlots, limit - bystandersInFlight(this.routes))
      this.#change({ name: 'suspected', limit: limit + more, paced }, 'calls-late')
    } else if (reason === 'queue-cleared') {
      this.#open(window.throttled ? LIMIT.gain * limit : limit, reason, this.reading.onTime ? 'prompt' : 'slower')
    } else if (reason === 'calls-late' && mode === 'partitioned') {
      const gain = FLEET.partitionGains[window.waitingRank]
      const capacity = new Capacity(window.estimatedWorkers, nowMs, { probed: false, gain })
      this.enter({ name: 'limited', capacity }, reason)
    } else if (mode !== 'shadow') {
      this.#probe(window, reason, tick)
    }
  }

  #probe(window: ThroughputWindow, reason: Reason, tick: Tick): void {
    if (reason === 'calls-refused' || !mayBeChance(this, window, tick))
      this.enter(startProbing(this, window, reason, tick.nowMs), reason)
  }

  #open(limit: number, reason: Reason, verdict?: Verdict): void {
    this.enter({ name: 'open', pacer: new Pacer(limit, verdict) }, reason)
  }

  #followProbe(state: Probing, tick: Tick): void {
    const { probe, prior, before, capacity } = state
    prior?.update(probe, tick)
    // No cut helps while routes that were set apart take the workers. They are about to be merged.
    const crowdedOut = this.starvedMs > 0 && this.#owner.hasLongSurge(this)
    if (!crowdedOut && prior?.persists(probe, tick)) {
      prior.adopt(tick.nowMs)
      this.#open(PACING.gain * before.meanInFlight, 'no-queue', 'slower')
      return
    }
    const polls = capacity ? [] : wronglyBlamed([...this.routes], this.reading)
    if (polls.length > 0) {
      for (const route of polls) route.blame = undefined
      for (const route of this.routes) route.leaveProbe()
      this.#open(this.limit, 'queue-cleared')
      return
    }
    const { draining } = probe
    const result = probe.result(this.routes, this.reading, capacity !== undefined, tick)
    if (draining && !probe.draining) weighPromptness(this.routes, this.#window)
    if (!result || this.#owner.regroupAfterProbe(this, result, tick)) return
    this.enter(...afterProbe(state, result, this.routes, tick.nowMs))
  }
}
