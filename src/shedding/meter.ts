import { PRIORITIES } from '../policy/priority.ts'
import { Rate, smoothing } from './average.ts'
import { type Batch, logLatency } from './batch.ts'
import { EMPTY_READING, OPEN_PLAN, type Plan, type Reading } from './plan.ts'
import { Profile } from './profile.ts'
import { TrialSamples } from './trial-samples.ts'
import type { Outcome } from './work.ts'

/** No call is late before this, however fast its endpoint: shorter pauses are routine. */
const MIN_LATE_MS = 40
/** A client that leaves sooner than this many unloaded latencies says nothing about the upstream. */
const EARLY_LATENCIES = 3
/** The same, for an endpoint that has never answered. */
const EARLY_UNKNOWN_MS = 500
/** An endpoint with no baseline loses the benefit of the doubt after this many calls in a row are given up on. */
const UNANSWERED_STREAK = 8
const MAX_LINGER_MS = 1000
/** The peak of useful concurrency fades over this many windows. */
const PEAK_WINDOWS = 10

/** A request on its way to the upstream. */
export interface Call {
  readonly profile: Profile
  readonly batch: Batch
  readonly sentMs: number
  readonly rank: number
  /** Set once it no longer holds a slot, though it has not ended. */
  stuck: boolean
}

/** Measures one upstream from this gateway: what it gets done, and what that would take without a queue. */
export class Meter {
  /** Recent latency ÷ unloaded latency. */
  inflation = 1
  /** The mean latency of recent answers, queueing included. */
  latencyMs = 0
  readonly #profiles = new Map<string, (Profile | undefined)[]>()
  readonly #active = new Set<Profile>()
  readonly #calls = new Set<Call>()
  /** Work that no baseline accounts for, in slot-milliseconds. */
  readonly #otherWork = new Rate()
  readonly #abandonedWork = new Rate()
  readonly #answeredMs = new Rate()
  #plan: Plan = OPEN_PLAN
  #trial = new TrialSamples()
  #step: Reading = { ...EMPTY_READING }
  #stepTicks = 0
  #last: Reading = EMPTY_READING
  #stuck = 0
  /** When the newest call to have been answered was sent. */
  #overtakerSentMs = -Infinity

  /** `load` is the number in flight across the fleet. */
  begin(endpoint: string, rank: number, load: number, nowMs: number): Call {
    const profile = this.#profile(endpoint, rank, nowMs)
    const call = { profile, batch: profile.batch, sentMs: nowMs, rank, stuck: false }
    if (profile.batch.outstanding === 0) this.#active.add(profile)
    profile.batch.begin(nowMs, load)
    this.#calls.add(call)
    this.#step.stepSent++
    return call
  }

  /** Returns how much longer the call should keep its slot, because the upstream is probably still busy with it. */
  end(call: Call, outcome: Outcome, nowMs: number): number {
    const { profile, batch, sentMs } = call
    const ageMs = nowMs - sentMs
    if (call.stuck) {
      this.#stuck--
      if (outcome === 'served') profile.answered(logLatency(ageMs))
      return 0
    }
    this.#calls.delete(call)
    batch.end(sentMs)
    this.#active.add(profile)
    switch (outcome) {
      case 'served':
        this.#served(call, ageMs)
        return 0
      case 'rejected':
        return this.#rejected(call)
      case 'abandoned':
      case 'timeout':
        return this.#givenUp(call, ageMs, outcome)
      default:
        // Refusals and errors skip the work, so their latency would mislead the baseline.
        this.#otherWork.add(Math.min(ageMs, profile.unloadedMs || ageMs))
        return 0
    }
  }

  #served({ profile, batch, sentMs }: Call, ageMs: number): void {
    const log = logLatency(ageMs)
    batch.record('answered', ageMs, log)
    profile.answered(log)
    profile.answers.add(1)
    this.#answeredMs.add(ageMs)
    this.#overtakerSentMs = Math.max(this.#overtakerSentMs, sentMs)
    this.#step.stepAnswered++
    this.#step.stepUsualRejected += profile.baseline.rejectedShare
  }

  #rejected({ profile, batch }: Call): number {
    batch.rejected++
    profile.rejectedStreak++
    if (profile.broken) return 0
    this.#step.stepRejected++
    this.#step.stepUsualRejected += profile.baseline.rejectedShare
    // One slot too many would otherwise feed the whole queue to an upstream that refuses at once.
    return this.#plan.ceiling < Infinity ? Math.min(this.latencyMs, MAX_LINGER_MS) : 0
  }

  #givenUp({ profile, batch }: Call, ageMs: number, outcome: Outcome): number {
    const { unloadedMs } = profile
    const expectedMs = unloadedMs * this.inflation || this.latencyMs || MIN_LATE_MS
    if (outcome === 'abandoned' && ageMs < (EARLY_LATENCIES * unloadedMs || EARLY_UNKNOWN_MS)) {
      this.#abandonedWork.add(expectedMs / this.inflation)
      return Math.max(expectedMs - ageMs, expectedMs / 4)
    }
    const lingerMs = Math.min(ageMs, MAX_LINGER_MS)
    batch.record('lost', ageMs + lingerMs, logLatency(ageMs + lingerMs))
    profile.lostStreak++
    this.#step.stepLost++
    return lingerMs
  }

  follow(plan: Plan, nowMs: number): void {
    const previous = this.#plan
    this.#plan = plan
    if (plan.step === previous.step) return
    this.#step = { ...EMPTY_READING }
    this.#stepTicks = 0
    if (plan.phase === previous.phase) return

    if (plan.phase === 'learn' || plan.phase === 'watch') {
      this.#trial.teach(plan.lesson)
      this.#trial = new TrialSamples()
      if (plan.phase === 'learn') return
    }
    const sample = previous.phase === 'before' || previous.phase === 'during' ? this.#trial[previous.phase] : undefined
    for (const profile of this.#active) {
      if (profile.batch.sent === 0) continue
      if (sample) sample.set(profile, profile.rotate(nowMs))
      else profile.study(profile.rotate(nowMs))
    }
    if (plan.phase === 'compare') this.#trial.closedMs = nowMs
  }

  /** Closes an interval. `onStuck` is told of each call that has just given up its slot. */
  read(tick: Tick, onStuck: (call: Call) => void): Reading {
    const { nowMs, elapsedMs, suspect } = tick
    const { phase } = this.#plan
    const young = this.#scanCalls(nowMs, onStuck)
    const reading = { ...this.#step, young, stuck: this.#stuck, inFlight: tick.inFlight() }
    this.#step.stepMeanInFlight += (reading.inFlight - this.#step.stepMeanInFlight) / ++this.#stepTicks

    // Throughput during a cut says what we allowed, not what the upstream can do.
    const weight = this.#plan.limit < this.#plan.steadyLimit && tick.belowKnee ? 0 : smoothing(elapsedMs, tick.windowMs)
    for (const rate of [this.#otherWork, this.#abandonedWork, this.#answeredMs]) rate.close(elapsedMs, weight)
    let unknownPerMs = 0
    for (const profile of this.#active) {
      profile.batch.suspect ||= suspect
      if (phase !== 'before' && phase !== 'during') profile.closeBatchIfDue(nowMs)
      profile.learn(nowMs)
      profile.answers.close(elapsedMs, weight)
      const { perMs } = profile.answers
      reading.answersPerMs += perMs
      reading.useful += perMs * (profile.unloadedMs || Math.exp(profile.recentLog))
      reading.spread += perMs * profile.baseline.varianceLog
      if (profile.unloadedMs === 0) unknownPerMs += perMs
      if (profile.idle && phase === 'watch') this.#active.delete(profile)
    }
    if (reading.answersPerMs > unknownPerMs) this.inflation = Math.max(1, this.#answeredMs.perMs / reading.useful)
    if (reading.answersPerMs > 0) this.latencyMs = this.#answeredMs.perMs / reading.answersPerMs
    // Abandoned calls count as work done only while other calls show that the upstream does answer.
    reading.useful += this.#otherWork.perMs + Math.min(this.#abandonedWork.perMs, 20 * reading.useful)
    reading.answersPerMs *= reading.answersPerMs > 0 ? 1 : 0
    const fading = suspect ? 0 : smoothing(elapsedMs, PEAK_WINDOWS * tick.windowMs)
    reading.peakUseful = Math.max(reading.useful, this.#last.peakUseful * (1 - fading))
    if (phase === 'compare') this.#trial.compareInto(reading, nowMs)
    this.#last = reading
    return reading
  }

  /** Counts the young calls, and writes off those that later calls have left far behind. */
  #scanCalls(nowMs: number, onStuck: (call: Call) => void): number {
    let young = 0
    for (const call of this.#calls) {
      const { profile, sentMs } = call
      const ageMs = nowMs - sentMs
      if (profile.unloadedMs === 0) {
        if (profile.lostStreak < UNANSWERED_STREAK) young++
      } else if (ageMs <= Math.max(profile.unloadedMs, MIN_LATE_MS)) young++
      else if (this.#overtakerSentMs - sentMs > stuckAfterMs(profile)) {
        call.stuck = true
        this.#stuck++
        this.#calls.delete(call)
        call.batch.end(sentMs)
        this.#otherWork.add(ageMs)
        onStuck(call)
      }
    }
    return young
  }

  #profile(endpoint: string, rank: number, nowMs: number): Profile {
    let byRank = this.#profiles.get(endpoint)
    if (!byRank) {
      byRank = PRIORITIES.map((): undefined => undefined)
      this.#profiles.set(endpoint, byRank)
    }
    byRank[rank] ??= new Profile(endpoint, nowMs)
    return byRank[rank]
  }

  /** Forgets the endpoints that a new policy no longer has. */
  retain(endpoints: ReadonlySet<string>): void {
    for (const name of this.#profiles.keys()) if (!endpoints.has(name)) this.#profiles.delete(name)
  }

  /** Each endpoint's baseline, over all classes. */
  unloadedByEndpoint(): Map<string, number> {
    const result = new Map<string, number>()
    for (const [name, byRank] of this.#profiles) {
      const baselines = byRank.flatMap((profile) => profile?.baseline ?? [])
      const count = baselines.reduce((sum, baseline): number => sum + baseline.count, 0)
      if (count > 0)
        result.set(name, baselines.reduce((sum, each): number => sum + each.count * each.meanMs, 0) / count)
    }
    return result
  }
}

export interface Tick {
  readonly nowMs: number
  readonly elapsedMs: number
  readonly windowMs: number
  /** Whether the upstream may be queueing. */
  readonly suspect: boolean
  readonly belowKnee: boolean
  inFlight(): number
}

/** Far out in the tail of what this endpoint has lately taken. */
function stuckAfterMs({ recentLog, baseline }: Profile): number {
  const tailLog = Math.max(recentLog, baseline.meanLog) + 1 + 2 * Math.sqrt(baseline.varianceLog)
  return Math.max(Math.exp(tailLog), 2 * MIN_LATE_MS)
}
