import type { Clock } from '../clock.ts'
import { Rate, smoothing } from './average.ts'
import { logLatency } from './batch.ts'
import { type Call, Calls, type Freed } from './calls.ts'
import { DeadEndpoints } from './dead-endpoints.ts'
import { EMPTY_READING, OPEN_PLAN, type Plan, type Reading, suspectAbove, windowMs } from './plan.ts'
import { Profiles } from './profiles.ts'
import { TrialSamples } from './trial-samples.ts'
import type { Outcome } from './work.ts'

/** A client that leaves sooner than this many unloaded latencies says nothing about the upstream. */
const EARLY_LATENCIES = 3
/** The same, for an endpoint that has never answered. */
const EARLY_UNKNOWN_MS = 500
/** How long an abandoned call is taken to last when nothing has been answered yet. */
const GUESSED_LATENCY_MS = 50
const MAX_LINGER_MS = 1000
/** The peak of useful concurrency fades over this many windows. */
const PEAK_WINDOWS = 10
/** A tick this late means that the process was paused, which the calls then in flight would blame on the upstream. */
const PAUSE_MS = 1000

/** Measures one upstream from this gateway, and decides when each call's slot is really free. */
export class Meter {
  readonly profiles = new Profiles()
  readonly calls = new Calls((call, why, nowMs): void => this.#freed(call, why, nowMs))
  readonly dead = new DeadEndpoints()
  /** The mean latency of recent answers, queueing included. */
  latencyMs = 0
  readonly #clock: Clock
  readonly #free: (rank: number) => void
  // In slot-milliseconds. "Other" calls are the failed, stuck and cancelled ones, which no baseline accounts for.
  readonly #answeredWork = new Rate()
  readonly #otherWork = new Rate()
  readonly #otherUnloadedWork = new Rate()
  #plan: Plan = OPEN_PLAN
  #trial = new TrialSamples()
  #step: Reading = { ...EMPTY_READING }
  #stepTicks = 0
  #peakUseful = 0

  /** `free` is called exactly once for each call. */
  constructor(clock: Clock, free: (rank: number) => void) {
    this.#clock = clock
    this.#free = free
  }

  /** `load` is the number in flight across the fleet. */
  begin(endpoint: string, rank: number, load: number, nowMs: number): Call {
    const profile = this.profiles.of(endpoint, rank)
    const call = { profile, batch: profile.begin(load, nowMs), sentMs: nowMs, rank }
    if (call.batch.outstanding === 1) this.profiles.active.add(profile)
    this.calls.begin(call)
    this.#step.stepSent++
    this.#step.stepWorkMs += profile.unloadedMs || this.latencyMs
    return call
  }

  end(call: Call, outcome: Outcome): void {
    const { profile, batch, sentMs } = call
    const nowMs = this.#clock.nowMs()
    const ageMs = nowMs - sentMs
    const late = ageMs >= (EARLY_LATENCIES * profile.unloadedMs || EARLY_UNKNOWN_MS)
    const lost = outcome === 'timeout' || (outcome === 'abandoned' && late)
    if (lost) this.dead.lost(profile, nowMs)
    else if (outcome !== 'abandoned') this.dead.answered(profile, nowMs)
    if (!this.calls.end(call)) {
      if (outcome === 'served') profile.answered(logLatency(ageMs), nowMs)
      return
    }
    batch.end(sentMs)
    if (outcome === 'served') this.#served(call, ageMs)
    else if (outcome === 'rejected') this.#rejected(call)
    else if (lost || outcome === 'abandoned') this.#cancelled(call, ageMs, lost)
    else {
      // Errors often skip the work, so their latency would mislead the baseline.
      const unloadedMs = Math.min(ageMs, profile.unloadedMs || ageMs)
      this.#countOther(unloadedMs, unloadedMs)
      this.#free(call.rank)
    }
  }

  #served(call: Call, ageMs: number): void {
    const { profile, batch } = call
    const log = logLatency(ageMs)
    batch.record('answered', ageMs, log)
    profile.answered(log, call.sentMs + ageMs)
    profile.answers.add(1)
    this.calls.answered(call, call.sentMs + ageMs)
    this.#answeredWork.add(ageMs)
    this.#step.stepAnswered++
    this.#step.stepUsualRejected += profile.baseline.rejectedShare
    this.#free(call.rank)
  }

  #rejected({ profile, batch, rank }: Call): void {
    batch.rejected++
    profile.rejectedStreak++
    if (!profile.broken) {
      this.#step.stepRejected++
      this.#step.stepUsualRejected += profile.baseline.rejectedShare
    }
    // One slot too many would otherwise feed the whole queue to an upstream that refuses at once.
    if (this.#plan.ceiling === Infinity || profile.broken) this.#free(rank)
    else this.#clock.after(Math.min(this.latencyMs, MAX_LINGER_MS), (): void => this.#free(rank))
  }

  #cancelled(call: Call, ageMs: number, lost: boolean): void {
    const { profile, batch, sentMs } = call
    const heldMs = ageMs + Math.min(ageMs, MAX_LINGER_MS)
    if (lost) {
      batch.record('lost', heldMs, logLatency(heldMs))
      this.calls.recentLost++
      this.calls.linger(call, sentMs + heldMs)
    } else {
      const expectedMs = Math.max(profile.unloadedMs, this.latencyMs) || GUESSED_LATENCY_MS
      this.calls.linger(call, sentMs + Math.max(heldMs, expectedMs + Math.min(3 * expectedMs, MAX_LINGER_MS)))
    }
  }

  #freed({ profile, batch, sentMs, rank }: Call, why: Freed, nowMs: number): void {
    const ageMs = nowMs - sentMs
    if (why === 'stuck') {
      batch.end(sentMs)
      this.#countOther(ageMs, ageMs)
    } else if (why === 'passed') this.#countOther(ageMs, profile.unloadedMs || Math.min(ageMs, this.latencyMs))
    this.#free(rank)
  }

  #countOther(heldMs: number, unloadedMs: number): void {
    this.#otherWork.add(heldMs)
    this.#otherUnloadedWork.add(unloadedMs)
  }

  follow(plan: Plan): void {
    const previous = this.#plan
    this.#plan = plan
    if (plan.step === previous.step) return
    this.#step = { ...EMPTY_READING }
    this.#stepTicks = 0
    if (plan.phase === previous.phase) return

    const sample = previous.phase === 'before' || previous.phase === 'during' ? this.#trial[previous.phase] : undefined
    for (const profile of this.profiles.active) {
      const batch = profile.close()
      if (sample && batch) sample.set(profile, batch)
      else profile.study(batch)
    }
    if (plan.phase === 'learn' || plan.phase === 'watch') {
      this.#trial.teach(plan.lesson)
      this.#trial = new TrialSamples()
    }
  }

  /** Closes an interval. `fleet` is the previous reading of all gateways together. */
  read(inFlight: number, fleet: Reading, elapsedMs: number, nowMs: number): Reading {
    const { phase, limit, steadyLimit } = this.#plan
    const { young, stuck, recentAnswered, recentLost, promptWork } = this.calls
    // Until the first call of a step is sent, what is in flight is the excess of the step before.
    const step = this.#step
    if (step.stepSent > 0) step.stepMeanInFlight += (inFlight - step.stepMeanInFlight) / ++this.#stepTicks
    const reading = { ...step, inFlight, young, stuck, recentAnswered, recentLost, promptUseful: promptWork.perMs }
    const suspect = fleet.inFlight > suspectAbove(fleet) || (fleet.bound > 0 && fleet.busy > 1.1 * fleet.useful)
    // Throughput below the knee says what the trial allowed, not what the upstream can do.
    const frozen = limit < steadyLimit && limit < fleet.useful
    const weight = frozen ? 0 : smoothing(elapsedMs, windowMs(fleet))

    for (const profile of this.profiles.active) {
      if (phase !== 'before' && phase !== 'during') profile.closeBatchIfDue(nowMs)
      profile.learn(suspect || elapsedMs > PAUSE_MS, nowMs)
      profile.answers.close(elapsedMs, weight)
      const { perMs } = profile.answers
      reading.answersPerMs += perMs
      const unloadedMs = profile.unloadedMs || Math.exp(profile.recentLog)
      const useful = perMs * unloadedMs
      reading.answeredUseful += useful
      reading.weightedMs += useful * unloadedMs
      reading.weightedVariance += useful * profile.baseline.varianceLog
      if (profile.idle && phase === 'watch') this.profiles.active.delete(profile)
    }
    for (const work of [this.#answeredWork, this.#otherWork, this.#otherUnloadedWork]) work.close(elapsedMs, weight)
    if (reading.answeredUseful > 0.01) this.latencyMs = this.#answeredWork.perMs / reading.answersPerMs
    reading.useful = reading.answeredUseful + this.#otherUnloadedWork.perMs
    reading.busy = this.#answeredWork.perMs + this.#otherWork.perMs
    this.#peakUseful *= suspect ? 1 : 1 - smoothing(elapsedMs, PEAK_WINDOWS * windowMs(fleet))
    reading.peakUseful = this.#peakUseful = Math.max(this.#peakUseful, reading.useful)
    if (phase === 'compare') this.#trial.compareInto(reading, nowMs)
    return reading
  }
}
