import type { IncomingHttpHeaders } from 'node:http'
import { MAX_PREFLIGHT_BYTES, ranHandler } from '../engine/preflight-answer.ts'
import type { Classified } from '../engine/request.ts'
import { UsageRecord } from '../engine/usage/usage-record.ts'
import type { Exchange } from '../fastify/exchange.ts'
import { HOP_BY_HOP } from './messages/request-headers.ts'
import { rewriteForClient, type UpstreamHead } from './messages/response-headers.ts'

/** A body that takes longer than this is no preflight's. */
const BODY_WAIT_MS = 1000
/** All that a browser or a cache reads of a preflight's answer. */
const PREFLIGHT_HEADER = /^(?:access-control-.*|allow|vary|cache-control|expires|date)$/
const BODY_HEADER = /^(?:content-(?:length|type|encoding|range|disposition|digest)|etag)$/

/** The answer to a request that claims to be a CORS preflight. Its body is counted and never passed on. */
export class PreflightAnswer {
  readonly #head: UpstreamHead
  readonly #enough: () => void
  readonly #timer: NodeJS.Timeout
  #bytes = 0

  /** `enough` is called if the rest of the body is not worth waiting for. */
  constructor(head: UpstreamHead, enough: () => void) {
    this.#head = head
    this.#enough = enough
    this.#timer = setTimeout(() => this.sawBytes(Infinity), BODY_WAIT_MS)
  }

  /** Whether the upstream ran its handler, as far as the answer shows, rather than only say what it allows. */
  get isOrdinary(): boolean {
    const { status, headers } = this.#head
    const ran = ranHandler(status, this.#bytes)
    if (ran !== undefined) return ran
    const grant = headers['access-control-allow-methods'] ?? headers['access-control-allow-headers'] ?? headers.allow
    // Many services put Allow-Origin on every answer, so beside a body it shows nothing.
    return grant === undefined && (this.#bytes > 0 || headers['access-control-allow-origin'] === undefined)
  }

  sawBytes(count: number): void {
    this.#bytes += count
    if (this.#bytes > MAX_PREFLIGHT_BYTES) this.#enough()
  }

  stop(): void {
    clearTimeout(this.#timer)
  }

  /** Charges it if it was an ordinary request, and answers the client. The call must be over. */
  send(exchange: Exchange, answeredAtMs: number | undefined): void {
    const { status } = this.#head
    const { isOrdinary } = this
    const headers = this.#headersShown()
    const ordinary = exchange.request.preflight as Classified
    const answer = (): void => {
      exchange.client.send(status, rewriteForClient(headers, status, exchange))
      exchange.report('answered', status, answeredAtMs)
      exchange.close()
    }
    if (isOrdinary) exchange.snapshot.ordinaryPreflights.note(ordinary, status)
    if (!isOrdinary || exchange.paidAsOrdinary) {
      answer()
      return
    }
    // The work is done, so it is exempt from shedding and takes no slot.
    exchange.chargeAs({ ...ordinary, exempt: true }, (): void => {
      const usage = new UsageRecord(ordinary.charges, exchange.snapshot.observer)
      usage.sawHead(status, headers)
      exchange.admission.finish('unmeasured', usage, false)
      answer()
    })
  }

  /** An answer that nobody pays for shows no cookie or other result. */
  #headersShown(): IncomingHttpHeaders {
    const { isOrdinary } = this
    const passes = ([name]: [string, unknown]): boolean =>
      isOrdinary ? !BODY_HEADER.test(name) && !HOP_BY_HOP.test(name) : PREFLIGHT_HEADER.test(name)
    return Object.fromEntries(Object.entries(this.#head.headers).filter(passes))
  }
}
