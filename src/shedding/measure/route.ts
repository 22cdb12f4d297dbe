import { type Priority, RANK } from '../../policy/priority.ts'
import type { Cohort, RouteReport } from '../fleet/messages.ts'
import { CALLS, ROUTES } from '../tuning.ts'
import type { Outcome } from '../work.ts'
import { CallWeight } from './call-weight.ts'

/** A request on its way to the upstream. */
export interface Call {
  readonly sentMs: number
  /** That of the grant under which it was sent. */
  readonly stampMs: number
  readonly standing: number
  /** That of its caller's usage. */
  readonly level: number
}

/** One kind of call, as this gateway sees it: where the leader has put it, and what to tell the leader next. */
export class Route {
  /** The same on every gateway. */
  readonly key: string
  readonly endpoint: string
  readonly template: string
  readonly priority: Priority
  readonly rank: number
  /** Undefined until the leader has placed it. */
  bottleneckId: number | undefined
  /** 0 until it is known. */
  unloadedMs = 0
  /** The age at which its calls count as late. */
  lateMs: number = CALLS.minLateMs
  /** How long its streamed answers run on after their first byte. */
  streamMs = 0
  /** Requests that wait for a slot, hold one or are still being answered. */
  open = 0
  requests = 0
  seenMs = 0
  sentMs = -Infinity
  /** The stamp of the last grant that spoke of it. A grant leaves out the routes that had no request. */
  placedMs = -Infinity
  /** Whether the leader is still finding out if it is behind its bottleneck's queue. */
  undecided = false
  /** Whether it may use the allowance now, as any route may until the leader has heard of it. */
  promising = true
  /** Whether it answers 503 whatever the load. */
  faulty = false
  /** The rest between its scouts while it is being shed. It grows with each. */
  scoutGapMs = 0
  /** Its calls in flight while nothing waits. */
  usualInFlight = 0
  /** The calls that hold a slot, oldest first. */
  readonly calls = new Set<Call>()
  readonly #weight = new CallWeight()
  #cohorts = new Map<number, Cohort>()

  constructor(endpoint: string, template: string, priority: Priority) {
    this.key = `${template} ${priority} ${endpoint}`
    this.endpoint = endpoint
    this.template = template
    this.priority = priority
    this.rank = RANK[priority]
  }

  /** A client that leaves sooner changed its mind. Where calls are quick, even an impatient one can be kept waiting. */
  get changeOfMindMs(): number {
    return Math.min(CALLS.minPatienceMs, this.unloadedMs > 0 ? this.lateMs : Infinity)
  }

  isForgotten(nowMs: number): boolean {
    return this.open === 0 && nowMs - this.seenMs > Math.min(ROUTES.maxKeptMs, this.requests * ROUTES.keptMsPerCall)
  }

  /** Whether it has no baseline yet, and a call that is older than `latencyMs`. Such calls can take workers for seconds. */
  mayBeLong(latencyMs: number, nowMs: number): boolean {
    const [oldest] = this.calls
    return this.unloadedMs === 0 && oldest !== undefined && nowMs - oldest.sentMs > latencyMs
  }

  countSent(call: Call): void {
    this.sentMs = call.sentMs
    this.#cohortOf(call).sent++
  }

  countEnded(call: Call, outcome: Outcome, latencyMs: number): void {
    const cohort = this.#cohortOf(call)
    cohort.ended++
    if (outcome === 'answered' || outcome === 'failed') {
      const calls = this.#weight.count(call.level, latencyMs, this.unloadedMs)
      cohort.sent += calls - 1
      cohort.ended += calls - 1
      cohort.answered += calls
      cohort.answeredMs += latencyMs
      cohort.squaredMs += latencyMs ** 2 / calls
    } else if (outcome === 'rejected') {
      cohort.rejected++
    } else if (
      (outcome === 'abandoned' || outcome === 'timeout') &&
      latencyMs > Math.max(this.changeOfMindMs, this.unloadedMs)
    ) {
      cohort.dropped++
      cohort.droppedMs += latencyMs
    }
  }

  report(nowMs: number): RouteReport {
    const cohorts = [...this.#cohorts.values()]
    this.#cohorts = new Map()
    let late = 0
    for (const { sentMs } of this.calls) {
      if (nowMs - sentMs <= this.lateMs) break
      late++
    }
    const { key, rank, bottleneckId: bottleneck = 0, unloadedMs } = this
    return { key, rank, bottleneck, unloadedMs, streams: this.streamMs > 0, inFlight: this.calls.size, late, cohorts }
  }

  #cohortOf({ stampMs }: Call): Cohort {
    let cohort = this.#cohorts.get(stampMs)
    if (!cohort) {
      cohort = {
        stampMs,
        sent: 0,
        ended: 0,
        answered: 0,
        rejected: 0,
        dropped: 0,
        answeredMs: 0,
        squaredMs: 0,
        droppedMs: 0,
      }
      this.#cohorts.set(stampMs, cohort)
    }
    return cohort
  }
}
