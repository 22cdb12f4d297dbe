import type { IncomingHttpHeaders } from 'node:http'
import httpProxy from '@fastify/http-proxy'
import type { FastifyInstance, FastifyReply, FastifyRequest, FastifySchema, HTTPMethods } from 'fastify'
import type { Exchange } from '../fastify/exchange.ts'
import { exchangeOf, FORWARDS } from '../fastify/hooks.ts'
import { Forwarding } from './forwarding.ts'
import { takeConnectionNames } from './messages/connection-names.ts'
import { screen } from './screen.ts'
import { UpstreamDispatcher } from './upstream/dispatcher.ts'
import type { Upstreams } from './upstream/upstreams.ts'
import type { UpstreamAnswer } from './upstream-answer.ts'

/**
 * The proxy normalises a path, and rejects some that services accept, such as one with `%5C`. So it is given only the
 * upstream's root, and the dispatcher sends the target as the client wrote it.
 */
const ROOT = '/'
const MEDIA_TYPE = /^\s*[\w!#$%&'*+.^`|~-]+\/[\w!#$%&'*+.^`|~-]+\s*(?:;|$)/
const ANY_TYPE = 'application/octet-stream'

/** The Content-Type that a client sent, while Fastify is shown `ANY_TYPE` in its place. */
const hiddenTypes = new WeakMap<FastifyRequest, string>()

export interface ProxyOptions {
  readonly upstreams: Upstreams
  /** Whether the gateway's listener has screened each request already. */
  readonly screened: boolean
  readonly hasPlugins: boolean
}

/** Forwards every request that no other route takes. */
export async function proxyRoutes(app: FastifyInstance, options: ProxyOptions): Promise<void> {
  const { upstreams, screened, hasPlugins } = options
  const dispatcher = new UpstreamDispatcher()
  const replyOptions: Parameters<FastifyReply['from']>[1] = {
    getUpstream: originOf,
    rewriteRequestHeaders: (request, headers) => forwardingOf(request).requestHeaders(headers, dispatcher),
    rewriteHeaders: (headers, request) => answerOf(request).headersForClient(headers) as IncomingHttpHeaders,
    onResponse: (request) => answerOf(request).send(),
  }
  const handler = (request: FastifyRequest, reply: FastifyReply): void => {
    const exchange = exchangeOf(request)
    if (exchange.phase === 'closed') return
    if (hasPlugins) prepareHeaders(request, screened)
    revealType(request)
    // The policy has no upstream for it.
    if (exchange.service) reply.callNotFound()
    else forward(exchange, upstreams, request.body, () => reply.from(ROOT, replyOptions))
  }

  // A parser of the application's would consume a body that must be forwarded.
  app.removeAllContentTypeParsers()
  app.addHook('preParsing', (request, _reply, _payload, done): void => {
    if (!screened && !screen(exchangeOf(request))) return
    // Fastify would answer 415. The upstream gets the client's own header, and may make more of it.
    const type = request.raw.headers['content-type']
    if (type !== undefined && !MEDIA_TYPE.test(type)) {
      hiddenTypes.set(request, type)
      request.raw.headers['content-type'] = ANY_TYPE
    }
    done()
  })
  // Keeps the catch-all out of the API that @fastify/swagger describes.
  app.addHook('onRoute', (route): void => {
    route.schema = { ...route.schema, hide: true } as FastifySchema
  })

  await app.register(httpProxy, {
    upstream: '',
    routes: ['/*'],
    httpMethods: app.supportedMethods as HTTPMethods[],
    config: FORWARDS,
    undici: dispatcher,
    // The default sends a GET that was answered 503 ten more times.
    retryMethods: [],
    disableRequestLogging: true,
    // The upstream gets the whole path, so its redirects have the prefix already.
    internalRewriteLocationHeader: false,
    preRewrite: (): string => ROOT,
    replyOptions: { getUpstream: (): string => '' },
    // Plugins may wrap a route's handler. Without them, `preHandler` saves the three URLs that the proxy parses on its way there.
    [hasPlugins ? 'handler' : 'preHandler']: handler,
  })
}

/** The proxy reads Node's headers, and Fastify keeps apart those that a hook assigns to `request.headers`. */
function prepareHeaders(request: FastifyRequest, screened: boolean): void {
  const { headers } = request.raw
  if (request.headers !== headers) Object.assign(headers, request.headers)
  // In an application, Spillway runs too late to tell the client's headers from those of a hook.
  if (!screened) takeConnectionNames(headers)
}

function revealType(request: FastifyRequest): void {
  const { headers } = request.raw
  if (headers['content-type'] === ANY_TYPE) headers['content-type'] = hiddenTypes.get(request) ?? ANY_TYPE
}

function forward(exchange: Exchange, upstreams: Upstreams, body: unknown, proxy: () => void): void {
  try {
    new Forwarding(exchange, upstreams, proxy).begin(body)
  } catch (error) {
    exchange.crashed(error)
  }
}

function forwardingOf(request: unknown): Forwarding {
  return exchangeOf(request as FastifyRequest).service as Forwarding
}

function answerOf(request: unknown): UpstreamAnswer {
  return forwardingOf(request).answer as UpstreamAnswer
}

/** The upstream's first URL stands for it, and the dispatcher chooses among its replicas. */
function originOf(request: unknown): string {
  const [url = ''] = exchangeOf(request as FastifyRequest).request.upstream.urls
  return url.startsWith('unix:') ? 'http://localhost' : url
}
