import { type IncomingMessage, METHODS, type RequestListener } from 'node:http'
import Fastify, {
  type FastifyBaseLogger,
  type FastifyError,
  type FastifyInstance,
  type FastifyReply,
  type FastifyRequest,
  LogController,
} from 'fastify'
import { Exchange } from '../fastify/exchange.ts'
import { begunFor } from '../fastify/hooks.ts'
import { INTERNAL_ERROR, PROBLEM_TYPE, problem } from '../fastify/messages/problems.ts'
import type { Snapshot } from '../fastify/snapshot.ts'
import { peerAddress } from '../identity/client-address.ts'
import { isInRanges } from '../policy/address-ranges.ts'
import { Listener, type RequestHandler } from './listener/listener.ts'
import { takeConnectionNames } from './messages/connection-names.ts'
import { screen } from './screen.ts'

const UNAVAILABLE = problem(503, 'The gateway cannot take this request now.')
/** All that is kept of the headers of an answer that failed on its way out. The rest may be an upstream's. */
const KEPT_HEADER = /^(?:access-control-.*|vary)$/

/** The gateway's Fastify application, on the gateway's own listener. */
export function createApplication(
  source: { readonly snapshot: Snapshot },
  hasPlugins: boolean,
  pluginLog: FastifyBaseLogger | undefined,
): { app: FastifyInstance; listener: Listener } {
  let route: RequestListener
  const handle: RequestHandler = (incoming, outgoing, connection): void => {
    const exchange = new Exchange(source.snapshot, incoming, outgoing, connection)
    try {
      if (!screen(exchange)) return
      if (hasPlugins) {
        for (const name of takeConnectionNames(incoming.headers)) delete incoming.headers[name]
        exchange.watchResponse()
        route(incoming, outgoing)
      } else {
        // No hook could see a refusal, so it need not pay for routing.
        exchange.charge('forwarded', undefined, () => route(incoming, outgoing))
      }
    } catch (error) {
      exchange.crashed(error)
    }
  }
  const { policy, observer } = source.snapshot
  const listener = new Listener(policy, handle, (reason) => observer.badRequest(reason))

  const app = Fastify({
    serverFactory(handler): Listener['server'] {
      route = handler
      return listener.server
    },
    // The listener answers these, and drains its connections.
    clientErrorHandler(): void {},
    forceCloseConnections: false,
    rewriteUrl: routable,
    genReqId: (incoming): string => begunFor(incoming)?.client.id ?? '',
    trustProxy: (address): boolean => isInRanges(source.snapshot.policy.trustedProxies, peerAddress(address)),
    logController: new LogController({ disableRequestLogging: true, requestIdLogLabel: 'requestId' }),
    ...(hasPlugins && pluginLog && { loggerInstance: pluginLog }),
  })
  // Fastify would refuse a QUERY that has no Content-Type, and knows no WebDAV method.
  for (const method of METHODS) {
    if (method === 'QUERY' || (method !== 'CONNECT' && !app.supportedMethods.includes(method)))
      app.addHttpMethod(method, { overrideExisting: true })
  }
  app.setErrorHandler((error: FastifyError, request, reply) => answerError(error, request, reply, source.snapshot))
  return { app, listener }
}

/** The router refuses a path that it cannot decode, before any hook. Such a request is routed with its `%` escaped. */
function routable(incoming: IncomingMessage): string {
  // A hook that guards a path must see it also in a target that names a host.
  const url = incoming.url?.startsWith('/') ? incoming.url : (begunFor(incoming)?.target ?? '')
  if (!url.includes('%')) return url
  const [path = ''] = url.split('?', 1)
  try {
    decodeURI(path)
    return url
  } catch {
    return path.replaceAll('%', '%25') + url.slice(path.length)
  }
}

/** A plugin's 4xx is meant for the client. Any other error is for the operator alone, though a 503 stays one. */
function answerError(error: FastifyError, request: FastifyRequest, reply: FastifyReply, { log }: Snapshot): void {
  if (begunFor(request.raw)?.client.answered)
    for (const name in reply.getHeaders()) if (!KEPT_HEADER.test(name)) reply.removeHeader(name)
  reply.header('x-request-id', request.id)
  if (request.raw.httpVersionMajor === 1) reply.raw.statusMessage = ''
  if ((error.statusCode ?? 500) < 500) {
    reply.send(error)
    return
  }
  log.error({ err: error, requestId: request.id }, 'a request failed unexpectedly')
  const { status, body } = error.statusCode === 503 ? UNAVAILABLE : INTERNAL_ERROR
  reply.code(status).type(PROBLEM_TYPE).send(Buffer.from(body))
}
