import type { IncomingHttpHeaders } from 'node:http'
import { Dispatcher } from 'undici'

/** Names the call in the headers that @fastify/http-proxy hands to its dispatcher. It is never sent on. */
const CALL_HEADER = 'x-spillway-call'

export type ResponseCallback = (error: Error | null, response: Dispatcher.ResponseData) => void

/** A request that has a slot. It knows its own target, deadline and replicas. */
export interface Call {
  start(options: Dispatcher.RequestOptions, respond: ResponseCallback): void
}

/** The undici dispatcher that @fastify/http-proxy sends through. It balances, and can cancel, each call by itself. */
export class UpstreamDispatcher extends Dispatcher {
  readonly #expected = new Map<string, Call>()
  #count = 0

  /** The proxy passes on nothing of a request but its headers, so they say which call it is. */
  expect(call: Call, headers: IncomingHttpHeaders): void {
    const name = `${this.#count++}`
    this.#expected.set(name, call)
    headers[CALL_HEADER] = name
  }

  override request<Opaque = null>(options: Dispatcher.RequestOptions<Opaque>): Promise<Dispatcher.ResponseData<Opaque>>
  override request<Opaque = null>(
    options: Dispatcher.RequestOptions<Opaque>,
    callback: (error: Error | null, response: Dispatcher.ResponseData<Opaque>) => void,
  ): void
  override request(options: Dispatcher.RequestOptions, respond?: ResponseCallback): unknown {
    if (!respond) return new Promise((resolve) => this.request(options, (_, response) => resolve(response)))
    const headers = options.headers as IncomingHttpHeaders
    const name = headers[CALL_HEADER] as string
    const call = this.#expected.get(name) as Call
    this.#expected.delete(name)
    headers[CALL_HEADER] = undefined
    return call.start(options, respond)
  }
}
