import type { Refusal } from '../engine/refusal.ts'
import type { Classified } from '../engine/request.ts'
import { RANK } from '../policy/priority.ts'
import type { SheddingEvent } from '../shedding/status.ts'
import type { GatewayView } from './gateway-view.ts'
import type { RequestLog } from './logs/request-log.ts'
import type { SheddingLog } from './logs/shedding-log.ts'
import type { BadRequest, Ending, Observer } from './observer.ts'
import type { RefusalBook } from './refusals/refusal-book.ts'
import type { ClassTally, Tally } from './tally.ts'

/** Turns the gateway's reports into counts, refusal records and log lines. */
export class Recorder implements Observer {
  readonly #view: GatewayView
  readonly #tally: Tally
  readonly #book: RefusalBook
  readonly #requestLog: RequestLog
  readonly #sheddingLog: SheddingLog

  constructor(view: GatewayView, tally: Tally, book: RefusalBook, requestLog: RequestLog, sheddingLog: SheddingLog) {
    this.#view = view
    this.#tally = tally
    this.#book = book
    this.#requestLog = requestLog
    this.#sheddingLog = sheddingLog
  }

  refused(request: Classified, refusal: Refusal, requestId: string): void {
    const counts = this.#countsOf(request)
    if (counts) {
      if (refusal.reason === 'quota') counts.outcomes.over_quota++
      else if (refusal.reason === 'denied') counts.outcomes.denied++
      else if (refusal.reason === 'store') counts.outcomes.store_unavailable++
      else {
        counts.outcomes.shed++
        counts.shed[refusal.reason]++
      }
    }
    for (const name of refusal.limits) {
      const limit = this.#tally.limits.get(name)
      if (limit) limit.enforced++
    }
    this.#book.add(request, refusal, requestId, false)
    this.#requestLog.refused(request, refusal, requestId, false)
  }

  wouldRefuse(request: Classified, refusal: Refusal, requestId: string): void {
    const counts = this.#countsOf(request)
    if (counts && refusal.limits.length === 0) counts.shadowShed++
    for (const name of refusal.limits) {
      const limit = this.#tally.limits.get(name)
      if (limit) limit.shadow++
    }
    this.#book.add(request, refusal, requestId, true)
    this.#requestLog.refused(request, refusal, requestId, true)
  }

  ended(request: Classified, ending: Ending, status: number, latencyMs: number, requestId: string): void {
    this.#book.follow(request)
    const counts = this.#countsOf(request)
    if (!counts) return
    if (ending === 'answered') counts.latency.add(latencyMs)
    // Leaving is how a client ends an event stream, so only one that got no status has given up.
    const end = ending === 'abandoned' && status > 0 ? 'answered' : ending
    if (end === 'answered' && status < 500) {
      counts.outcomes.served++
      this.#tally.failingEndpoints.served(request)
    } else if (end === 'abandoned') counts.outcomes.abandoned++
    else {
      const failure = end === 'answered' ? 'upstream_error' : end
      counts.outcomes[failure]++
      const classes = this.#tally.upstreams.get(request.upstream.name) ?? []
      const served = classes.reduce((total, { outcomes }): number => total + outcomes.served, 0)
      this.#tally.failingEndpoints.failed(request, served)
      this.#requestLog.failed(request, failure, status, latencyMs, requestId)
    }
  }

  estimated(limit: string): void {
    const counts = this.#tally.limits.get(limit)
    if (counts) counts.estimated++
  }

  badRequest(reason: BadRequest): void {
    this.#tally.badRequests[reason]++
  }

  sheddingChanged(event: SheddingEvent): void {
    this.#tally.follow(this.#view.policy())
    this.#tally.countChange(event)
    this.#sheddingLog.changed(event)
  }

  reloaded(succeeded: boolean, error?: Error): void {
    this.#tally.reloads[succeeded ? 'succeeded' : 'failed']++
    this.#tally.lastReloadSucceeded = succeeded
    this.#tally.lastReloadError = error
  }

  /** Undefined for a request that outlived its upstream's place in the policy. */
  #countsOf(request: Classified): ClassTally | undefined {
    this.#tally.follow(this.#view.policy())
    return this.#tally.upstreams.get(request.upstream.name)?.[RANK[request.priority]]
  }
}
