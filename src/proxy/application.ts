import { type IncomingMessage, METHODS, type RequestListener } from 'node:http'
import Fastify, { type FastifyBaseLogger, type FastifyError, type FastifyInstance, LogController } from 'fastify'
import { Exchange } from '../fastify/exchange.ts'
import { begunFor } from '../fastify/hooks.ts'
import type { Snapshot } from '../fastify/snapshot.ts'
import { peerAddress } from '../identity/client-address.ts'
import { isInRanges } from '../policy/address-ranges.ts'
import { answerError, hideSecondError } from './error-answers.ts'
import { Listener, type RequestHandler } from './listener/listener.ts'
import { takeConnectionNames } from './messages/connection-names.ts'
import { screen } from './screen.ts'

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
  if (hasPlugins) app.addHook('onSend', hideSecondError)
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
