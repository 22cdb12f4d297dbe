import type { IncomingMessage } from 'node:http'
import type { Socket } from 'node:net'
import type { FastifyInstance, FastifyReply, FastifyRequest } from 'fastify'
import { connectionOf } from './client-connection.ts'
import type { Decision } from './decision.ts'
import { Exchange, type RouteKind } from './exchange.ts'
import { OwnRoute } from './own-route.ts'
import { routedTarget } from './routed-target.ts'
import type { Snapshot } from './snapshot.ts'

/** The `config` of the routes that forward. */
export const FORWARDS = { spillwayForwards: true } as const

const EXCHANGE = Symbol('spillway.exchange')

type Decorated = FastifyRequest & { [EXCHANGE]: Exchange | null }

/** Spillway's `onRequest` hook has set it before any later hook or handler runs. */
export function exchangeOf(request: FastifyRequest): Exchange {
  return (request as Decorated)[EXCHANGE] as Exchange
}

/** The exchange that the gateway's listener began for a request, before Fastify routed it. */
export function begunFor(incoming: IncomingMessage): Exchange | undefined {
  return connectionOf(incoming).open.findLast(({ client }) => client.incoming === incoming) as Exchange | undefined
}

/** Charges each of the application's requests in `onRequest`, or refuses it there. */
export function addChargingHook(app: FastifyInstance, source: { readonly snapshot: Snapshot }): void {
  app.decorateRequest(EXCHANGE, null)
  app.decorateRequest('spillway', {
    getter(this: FastifyRequest): Decision {
      return decisionOf((this as Decorated)[EXCHANGE]) as Decision
    },
  })

  app.addHook('onRequest', (request, reply, done): void => {
    ensureSocket(request, reply)
    // The client may have left during an earlier plugin's hook.
    if (request.raw.socket.destroyed) return
    const exchange = begunFor(request.raw) ?? beginWatched(source.snapshot, request, reply)
    ;(request as Decorated)[EXCHANGE] = exchange
    exchange.client.reply = reply
    if (exchange.phase === 'arrived') charge(exchange, request, done)
    else if (exchange.phase === 'classified') done()
  })
}

/** Gives the application's own routes their slots in `preHandler`, once a body has been read, and settles in `onSend`. */
export function addOwnRouteHooks(app: FastifyInstance, source: { readonly snapshot: Snapshot }): void {
  app.addHook('preHandler', (request, _reply, done): void => {
    const { service } = exchangeOf(request) ?? {}
    if (service instanceof OwnRoute) service.takeTurn(done)
    else done()
  })

  app.addHook('onSend', (request, reply, payload, done): void => {
    ensureSocket(request, reply)
    // An earlier plugin may have answered before Spillway's first hook.
    const exchange = exchangeOf(request) ?? begunFor(request.raw)
    if (!exchange && source.snapshot.policy.server.accessLog) beginWatched(source.snapshot, request, reply)
    exchange?.client.decideKeepAlive()
    if (exchange && !exchange.service) closeAfterHandshake(exchange, reply)
    const service = exchange?.service
    if (!(service instanceof OwnRoute)) done(null, payload)
    else if (!service.shedsPayload(reply, payload)) done(null, service.answering(reply, payload))
  })
}

function beginWatched(snapshot: Snapshot, { raw }: FastifyRequest, reply: FastifyReply): Exchange {
  const exchange = new Exchange(snapshot, raw, reply.raw, connectionOf(raw))
  exchange.watchResponse()
  return exchange
}

/** The request that @fastify/websocket's `injectWS` makes up has no socket, though its response has. */
function ensureSocket({ raw }: FastifyRequest, reply: FastifyReply): void {
  raw.socket ??= reply.raw.socket as Socket
}

/** Node has let go of a handshake's socket, and @fastify/websocket closes it only if its own hook came first. */
function closeAfterHandshake({ client: { connection, asksForWebSocket } }: Exchange, reply: FastifyReply): void {
  if (connection.accepted || !asksForWebSocket) return
  reply.header('connection', 'close').raw.once('finish', () => connection.cut())
}

function charge(exchange: Exchange, request: FastifyRequest, done: () => void): void {
  exchange.client.keepContext()
  const kind = kindOf(request)
  const proceed = (): void => {
    if (exchange.request.upstream === exchange.snapshot.policy.self) exchange.service = new OwnRoute(exchange)
    done()
  }
  exchange.charge(kind, request, proceed, kind === 'forwarded' ? undefined : routedTarget(request, exchange.target))
}

function kindOf({ routeOptions: { config, method }, is404 }: FastifyRequest): RouteKind {
  if ('spillwayForwards' in config) return 'forwarded'
  return method === 'OPTIONS' || is404 ? 'own-options' : 'own'
}

function decisionOf(exchange: Exchange | null): Decision | undefined {
  if (!exchange?.request) return undefined
  const { caller, priority, cost } = exchange.request
  return { caller: caller.id, tier: caller.tier.name, org: caller.org, priority, cost }
}
