import { setTimeout as sleep } from 'node:timers/promises'
import type { FastifyBaseLogger, FastifyInstance, FastifyPluginAsync } from 'fastify'
import fastifyPlugin from 'fastify-plugin'
import type { DemoControls } from '../admin/live/demo-controls.ts'
import type { Log } from '../log.ts'
import type { Policy } from '../policy/model.ts'
import { requireUpstream, withOwnRoutes } from '../policy/own-routes.ts'
import { createApplication } from '../proxy/application.ts'
import type { Address, Listener } from '../proxy/listener/listener.ts'
import { defaultPlace } from '../quota/state/place.ts'
import { ListenError } from './listen-error.ts'
import { protect } from './plugin.ts'
import { Runtime } from './runtime.ts'

const BACKLOG = 4096

export interface GatewayOptions {
  readonly policyPath: string
  readonly env: NodeJS.ProcessEnv
  readonly listen: Address
  readonly admin: Address
  readonly log: Log
  /** The operator's own, in order. They log to `pluginLog`. */
  readonly plugins?: readonly FastifyPluginAsync[]
  readonly pluginLog?: FastifyBaseLogger
  /** Where long quotas are kept when the policy names neither Redis nor a state file. Without it, nowhere. */
  readonly stateDirectory?: () => string
  readonly demo?: DemoControls | undefined
  /** The process does other work too, so a late event loop is no reason to shed. */
  readonly sharesEventLoop?: boolean
  /** Changes each policy as it is loaded. */
  readonly adaptPolicy?: (policy: Policy) => Policy
}

export interface Gateway {
  readonly url: string
  readonly adminUrl: string
  /** Reads the policy again. It never rejects: false means that the last good policy stays. */
  reload(): Promise<boolean>
  /** Fails readiness, drains and stops. Once `hurry` aborts, it waits for nothing more. */
  close(hurry?: AbortSignal): Promise<void>
}

/** Throws `PolicyError`, `ListenError` or a plugin's error, and then leaves nothing running. */
export async function startGateway(options: GatewayOptions): Promise<Gateway> {
  const { policyPath, listen, log, plugins = [], stateDirectory } = options
  const hasPlugins = plugins.length > 0
  const runtime = await Runtime.start({
    ...options,
    admin: { address: options.admin, option: '--admin' },
    statePlace: stateDirectory && defaultPlace(stateDirectory, policyPath, listen),
    adaptPolicy(loaded: Policy): Policy {
      requireUpstream(loaded, policyPath)
      const policy = hasPlugins ? withOwnRoutes(loaded) : loaded
      return options.adaptPolicy?.(policy) ?? policy
    },
  })

  try {
    const { app, listener } = createApplication(runtime, hasPlugins, options.pluginLog)
    runtime.listener = listener
    // One level down, where a plugin may set an error handler over the gateway's.
    await app.register(async (gateway): Promise<void> => {
      for (const plugin of plugins) await gateway.register(fastifyPlugin(plugin))
      await protect(gateway, runtime, { hasListener: true })
    })
    await app.ready()
    await app.listen({ ...listen, backlog: BACKLOG }).catch(ListenError.for('--listen', listen))
    listener.server.on('error', (err) => log.error({ err }, 'a connection could not be accepted'))
    runtime.beginServing()
    let closing: Promise<void> | undefined
    return {
      url: listener.urlFor(listen.host),
      adminUrl: runtime.adminUrl as string,
      reload: (): Promise<boolean> => runtime.reload(),
      close: (hurry): Promise<void> => (closing ??= shutDown(app, listener, runtime, hurry)),
    }
  } catch (error) {
    await runtime.close()
    throw error
  }
}

async function shutDown(
  app: FastifyInstance,
  listener: Listener,
  runtime: Runtime,
  hurry?: AbortSignal,
): Promise<void> {
  const { policy, log } = runtime.snapshot
  const { drainDelayMs, drainTimeoutMs } = policy.server
  const pause = (ms: number): Promise<void> => sleep(ms, undefined, { signal: hurry, ref: false }).catch(() => {})

  runtime.beginShutdown()
  listener.stopKeepingAlive()
  await pause(drainDelayMs)
  const cut = await listener.close(pause(drainTimeoutMs))
  if (cut > 0) log.warn({ requests: cut }, 'requests still open at the end of the drain were cut off')
  await app.close()
}
