import { clamp, Rate, smoothing } from '../average.ts'
import type { Cohort } from '../fleet/messages.ts'
import { BASELINE, CALLS, GROUPING, LIMIT, PACING } from '../tuning.ts'
import { Baseline } from './baseline.ts'
import { Batches } from './batches.ts'
import type { Blame } from './blame.ts'
import { Evidence } from './evidence.ts'
import { Pace } from './pace.ts'
import { Sample } from './sample.ts'
import type { Tick } from './tick.ts'

/** The key under which a class's rare routes are counted together. */
export const RARE = 'rare'

/** What a bottleneck's routes show of its queue. */
export interface Queueing {
  /** Whether each class has few late calls. */
  readonly onTime: boolean
  /** Whether latency has gone on rising since calls turned late, as in a queue. A pause or a slowdown is one step. */
  readonly rising: boolean
  /** What the queue adds to each call. Undefined unless routes with a trusted baseline are being answered. */
  readonly delayMs: number | undefined
  /** Its standard error, which is large while it rests on a call or two. */
  readonly delayErrorMs: number
  /** The same with guessed baselines counted too, although they may hold part of the queue. */
  readonly leastDelayMs: number
}

/** Puts the classes of each path together. */
export function byPath(routes: Iterable<RouteStats>): RouteStats[][] {
  const paths = new Map<string, RouteStats[]>()
  for (const route of routes) {
    const classes = paths.get(route.path)
    if (classes) classes.push(route)
    else paths.set(route.path, [route])
  }
  return [...paths.values()]
}

/** One route as the leader sees it, summed over the fleet. */
export class RouteStats {
  readonly key: string
  /** Its key without the class, so the same calls in other classes share it. */
  readonly path: string
  readonly rank: number
  readonly baseline = new Baseline()
  /** All its calls so far. */
  sent = 0
  inFlight = 0
  late = 0
  /** Whether its calls keep a worker after their first byte. */
  streams = false
  /** Whether it is so much slower than the other routes that their queue's delay would not show in it. */
  isLong = false
  /** Whether its calls are on time while those of other paths in its bottleneck are not. */
  bystander = false
  /** While it is set, even a long route stays in its bottleneck. */
  blame: Blame | undefined
  /** Whether it has had no answer since it was seen to be silent beside prompt routes. */
  hung = false
  /** What has been reported in this tick, whenever the calls were sent. */
  news = new Sample(0)
  readonly answers = new Rate()
  /** The same answers' latencies. */
  readonly answeredMs = new Rate()
  readonly pace = new Pace()
  /** The calls that its bottleneck's probe is following. */
  probed: Sample | undefined
  /** The calls that were in flight when that probe began. */
  drained: Sample | undefined
  /** The share of its calls that is answered 503 whatever the load. */
  usualRejected = 0
  /** Calls given up on since its last answer, and calls answered 503 since then. */
  dropped = 0
  rejected = 0
  /** Whether the clients of its latest lost calls left so soon that any slow moment would have lost them. */
  impatient = false
  /** When its latest calls to be answered, and to be given up on, were sent. */
  readonly sentMs = { answered: -Infinity, dropped: -Infinity }
  /** Its part of the most workers that its bottleneck has lately been seen to have. */
  peakWorkers = 0
  /** The most that it has lately had in flight while no route was late. */
  harmlessInFlight = 0
  evidence = new Evidence()
  history: 'unanswered' | 'answered' | 'never-answers' = 'unanswered'
  reportedMs: number
  /** Calls sent before this are counted with the other rare routes. Infinity until it has had a batch of calls. */
  commonSinceMs = Infinity
  /** Whether it is one of many routes that appeared together, or stands for those. */
  inCrowd = false
  #batches: Batches
  #excusedMs = -Infinity
  /** Of its rates. */
  #memoryMs = 0

  constructor(key: string, rank: number, fromMs: number) {
    this.key = key
    this.path = key.split(' ').toSpliced(2, 1).join(' ')
    this.rank = rank
    this.reportedMs = fromMs
    this.#batches = new Batches(fromMs)
  }

  /** Its baseline, or until that is known, how long its first calls have taken so far. */
  leastMs(nowMs: number): number {
    return this.baseline.meanMs || this.#batches.meanAgeMs(nowMs)
  }

  /** By Little's law, the calls that it would have in flight if none queued. */
  get estimatedWorkers(): number {
    return this.answers.perMs * this.baseline.meanMs
  }

  /** Its latest latency by Little's law, unless its calls hang and those that are answered take no longer than before. */
  get latestMs(): number {
    return Math.min(this.inFlight, this.answeredMs.perMs) / this.answers.perMs
  }

  /** About how many calls `answers` rests on. */
  get recentAnswers(): number {
    return this.answers.perMs * this.#memoryMs
  }

  /** Whether it answers 503 whatever the load, so that one of them is no sign of a full service. */
  get faulty(): boolean {
    return this.usualRejected > LIMIT.faultyShare || this.rejected >= LIMIT.failures
  }

  get hasFullBatch(): boolean {
    return this.#batches.full
  }

  /** Whether it has several late calls, and is answered far more slowly than this inflation explains. */
  lags(inflation: number): boolean {
    const { trusted, meanMs } = this.baseline
    return trusted && this.late >= LIMIT.failures / 2 && this.latestMs > LIMIT.slowdown * inflation * meanMs
  }

  /** Counts calls as load on its bottleneck. */
  count(reported: Cohort): void {
    const { baseline } = this
    if (reported.answered > 0) [this.history, this.hung] = ['answered', false]
    const excused = this.history === 'never-answers' || reported.stampMs < this.#excusedMs
    const cohort = excused ? { ...reported, ended: reported.ended - reported.dropped, dropped: 0 } : reported
    // Cache hits are as quick in any queue, and would hide it. A guessed baseline may hold the queue itself.
    const lateMs = baseline.trusted ? baseline.lateMs : CALLS.minLateMs
    if (cohort.answeredMs > cohort.answered * lateMs) this.pace.trend.add(cohort)
    for (const end of ['answered', 'dropped'] as const)
      if (cohort[end] > 0) this.sentMs[end] = Math.max(this.sentMs[end], cohort.stampMs)
    this.news.add(cohort)
    this.dropped = cohort.answered > 0 ? 0 : this.dropped + cohort.dropped
    if (cohort.dropped > 0) this.impatient = cohort.droppedMs <= CALLS.minPatienceMs * cohort.dropped
    this.rejected = cohort.answered > 0 ? 0 : this.rejected + cohort.rejected
    this.answers.add(cohort.answered)
    this.answeredMs.add(cohort.answeredMs)
    this.blame?.count(reported)
    this.probed?.add(cohort)
    this.drained?.add(reported)
  }

  /** Counts calls towards its baseline. */
  sample(cohort: Cohort): void {
    this.sent += cohort.sent
    this.#batches.add(cohort)
  }

  closeTick(elapsedMs: number, nowMs: number): void {
    this.#memoryMs = Math.max(PACING.minStepMs / 2, this.leastMs(nowMs))
    this.answers.close(elapsedMs, this.#memoryMs)
    this.answeredMs.close(elapsedMs, this.#memoryMs)
  }

  /** `held` says that its bottleneck holds requests back. Returns whether the route has been seen to turn slow. */
  learn(reading: Queueing, held: boolean, { elapsedMs, heardMs, nowMs, calm }: Tick): boolean {
    const { baseline, pace } = this
    const usualShare = smoothing(elapsedMs, PACING.usualMemoryMs + 5 * baseline.meanMs)
    if (reading.onTime) pace.countOnTime(this.answers.perMs, usualShare)
    else pace.countLate(this.news, reading.rising, elapsedMs)
    pace.trackSurge(held)
    this.usualRejected *= 1 - smoothing(elapsedMs, LIMIT.faultMemoryMs + 50 * baseline.meanMs)
    const calls = Math.max(BASELINE.batchCalls, BASELINE.batchCallsPerVariance * baseline.spread)
    const batch = this.#batches.take(calls, held, heardMs, nowMs)
    if (!batch || batch.answered <= batch.dropped) return false
    const meanMs = batch.spentMs(heardMs, nowMs) / batch.answered
    const timed = batch.timed(heardMs, nowMs)
    const slowed = batch.fromMs > nowMs - pace.lateMs && meanMs > LIMIT.slowdown * baseline.meanMs
    const undisturbed = calm && !reading.rising && batch.dropped === 0
    if (slowed && !batch.held && (pace.paused || undisturbed)) {
      // Answers that are late but get no later, with nothing held back, show that the route itself has changed.
      baseline.weight = 0
      baseline.blend(timed, meanMs, nowMs)
      return true
    }
    if (baseline.trusted) baseline.observe(timed, meanMs, undisturbed && !held, nowMs)
    else if (!batch.held && (reading.onTime || undisturbed) && (reading.delayMs ?? 0) < meanMs / 3)
      baseline.blend(timed, meanMs, nowMs)
    else if (reading.delayMs !== undefined || !baseline.known || meanMs < baseline.meanMs)
      baseline.guess(timed, clamp(meanMs - this.#waitedMs(reading), meanMs / 4, meanMs))
    return false
  }

  /** Call it while no route is late. A flood still grows when its harm shows, and a crowd of polls has stopped. */
  countHarmless(elapsedMs: number): void {
    const { inFlight, news } = this
    const levelledOff = inFlight > PACING.spareSlots && news.sent - news.ended <= GROUPING.levelGrowth * inFlight
    const excess = inFlight - this.harmlessInFlight
    const memoryMs = excess < 0 ? LIMIT.memoryMs : levelledOff ? PACING.minStepMs / 2 : CALLS.longMs
    this.harmlessInFlight += excess * smoothing(elapsedMs, memoryMs)
  }

  leaveProbe(): void {
    this.probed = this.drained = undefined
  }

  /** Its clients leave before any answer whatever the load, as those of a webhook may. */
  giveUpOnAnswers(): void {
    this.history = 'never-answers'
    this.dropped = 0
  }

  /** Clients that give up on the calls sent so far say nothing of how the service is from now on. */
  excuseDrops(nowMs: number): void {
    this.dropped = 0
    this.#excusedMs = nowMs
  }

  /** Leaves out the calls sent so far, which say nothing of the route or will never be heard of again. */
  resume(nowMs: number): void {
    this.excuseDrops(nowMs)
    this.pace.forgetRise()
    this.#batches = new Batches(nowMs)
    this.probed &&= new Sample(nowMs)
  }

  /**
   * The part of its latency that a guess puts down to the queue. A baseline that is too low passes for a queue, so a
   * lone route's guess errs high. A crowd's must not: chance evens out there, and high guesses add up to a high limit.
   */
  #waitedMs({ delayMs = 0, delayErrorMs, leastDelayMs }: Queueing): number {
    return this.inCrowd ? Math.max(delayMs, leastDelayMs) : delayMs - delayErrorMs
  }
}
