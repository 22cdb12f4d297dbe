import type { FastifyInstance } from 'fastify'
import { addChargingHook, addOwnRouteHooks } from '../fastify/hooks.ts'
import { forwards } from '../policy/own-routes.ts'
import { proxyRoutes } from '../proxy/routes.ts'
import type { Runtime } from './runtime.ts'

interface Host {
  /** Whether requests come through the gateway's own listener. */
  readonly hasListener: boolean
}

/** Joins a runtime to a Fastify application, whether that is a service or the gateway. Closing one closes the other. */
export async function protect(app: FastifyInstance, runtime: Runtime, host: Host): Promise<void> {
  app.addHook('onClose', (): Promise<void> => runtime.close())
  app.addHook('preClose', async (): Promise<void> => runtime.beginShutdown())
  app.addHook('onListen', async (): Promise<void> => runtime.beginServing())
  app.decorate('spillway', { adminUrl: runtime.adminUrl, reload: (): Promise<boolean> => runtime.reload() })
  addChargingHook(app, runtime)
  if (runtime.handlers) {
    app.server.on('connection', runtime.handlers.turns.accepts.note)
    addOwnRouteHooks(app, runtime)
  }
  if (forwards(runtime.snapshot.policy))
    await app.register(proxyRoutes, {
      upstreams: runtime.upstreams,
      screened: host.hasListener,
      hasPlugins: runtime.handlers !== undefined,
    })
}
