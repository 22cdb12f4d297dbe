import { type IncomingHttpHeaders, type IncomingMessage, METHODS, type RequestListener } from 'node:http'
import httpProxy from '@fastify/http-proxy'
import Fastify, { type FastifyReply, type FastifyRequest, type HTTPMethods } from 'fastify'
import type { Dispatcher } from 'undici'
import { Exchange, type Forwarder, type Snapshot } from './exchange.ts'
import type { Forwarding } from './forwarding.ts'
import type { Listener } from './listener.ts'
import { Responder } from './responder.ts'
import type { HeadCallback } from './upstream-call.ts'

declare module 'fastify' {
  interface FastifyRequest {
    forwarding: Forwarding
  }
}

type ReplyOptions = NonNullable<Parameters<FastifyReply['from']>[1]>

/**
 * Fastify and the proxy see every request as `/` on one origin, so their URL handling neither rejects nor rewrites
 * a target, and is cached. The dispatcher below sends the real target to the real replica.
 */
const ROUTE = '/'
const ORIGIN = 'http://upstream.invalid'
/** The headers are all that the proxy passes on to its dispatcher, so the request rides on them. */
const FORWARDING = Symbol('forwarding')
const ABSOLUTE_FORM = /^https?:\/\/(?:[^/?#\\]*@)?([^/?#\\]*)/i
const NO_HEADERS: IncomingHttpHeaders = Object.freeze({})

const dispatcher = {
  request({ headers }: { headers: { [FORWARDING]: Forwarding } }, onHead: HeadCallback): void {
    headers[FORWARDING].send(onHead)
  },
}

const replyOptions: ReplyOptions = {
  rewriteRequestHeaders({ forwarding }, headers): IncomingHttpHeaders {
    forwarding.headers = headers
    return { [FORWARDING]: forwarding } as IncomingHttpHeaders
  },
  // They go straight to Node's response, so none are left on the reply for an error to inherit.
  rewriteHeaders(headers, request): IncomingHttpHeaders {
    if (request) request.forwarding.headers = headers
    return NO_HEADERS
  },
  onResponse: ({ forwarding }, _, { statusCode }): void => forwarding.answered(statusCode),
  onError: ({ request }): void => request.forwarding.failed(),
}

class ReplyForwarder implements Forwarder {
  readonly #reply: FastifyReply

  constructor(reply: FastifyReply) {
    this.#reply = reply
  }

  forward(forwarding: Forwarding): void {
    this.#reply.request.forwarding = forwarding
    this.#reply.from(ROUTE, replyOptions)
  }
}

/** A target may name its host, which then replaces Host (RFC 9112), so that we and the upstream see the same one. */
function originForm(target: string, headers: IncomingHttpHeaders): string {
  const absolute = target.startsWith('/') ? null : ABSOLUTE_FORM.exec(target)
  if (!absolute) return target
  headers.host = absolute[1]
  const rest = target.slice(absolute[0].length)
  return rest.startsWith('/') ? rest : `/${rest}`
}

/** Builds the Fastify application that takes each of the listener's requests through the gate to an upstream. */
export async function createProxy(listener: Listener, current: () => Snapshot): Promise<RequestListener> {
  const app = Fastify({ rewriteUrl: (): string => ROUTE, genReqId: (): string => '', exposeHeadRoutes: false })
  const methods = METHODS.filter((method) => method !== 'CONNECT')
  // Fastify neither parses nor checks the body of a method that it believes has none.
  for (const method of methods) app.addHttpMethod(method, { hasBody: false, overrideExisting: true })
  app.decorateRequest('forwarding')

  await app.register(httpProxy, {
    upstream: ORIGIN,
    routes: [ROUTE],
    httpMethods: methods as HTTPMethods[],
    undici: dispatcher as unknown as Pick<Dispatcher, 'request'>,
    // The default sends a GET that was answered 503 ten more times.
    retryMethods: [],
    disableRequestLogging: true,
    // It never calls `done`: the exchange either answers by itself or calls `reply.from`.
    preHandler(request: FastifyRequest, reply: FastifyReply): void {
      const snapshot = current()
      const incoming: IncomingMessage & { originalUrl?: string; upgrade?: boolean } = request.raw
      const connection = listener.connectionOf(incoming)
      if (!connection) return
      const target = originForm(incoming.originalUrl ?? ROUTE, incoming.headers)
      const client = new Responder(incoming, reply.raw, connection, snapshot.policy)
      if (target === '*' && incoming.method === 'OPTIONS') client.sendNoContent()
      else new Exchange(snapshot, client, target, incoming.upgrade === true, new ReplyForwarder(reply)).begin()
    },
  })
  await app.ready()
  return app.routing
}
