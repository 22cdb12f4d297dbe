import type { FastifyInstance, FastifyPluginAsync } from 'fastify'
import fastifyPlugin from 'fastify-plugin'
import { protect } from './app/plugin.ts'
import { startInService } from './app/service.ts'
import type { Decision } from './fastify/decision.ts'
import { standardOutput } from './telemetry/logs/log-output.ts'

export type { Decision } from './fastify/decision.ts'
export { PolicyError } from './policy/errors.ts'
export type { Priority } from './policy/priority.ts'

export interface SpillwayOptions {
  /** The path of a policy file, which is reloaded when it changes, or an object of the same shape. */
  readonly policy: string | URL | object
  /** `HOST:PORT` for health, metrics and the dashboard. Without it there is no admin port. */
  readonly admin?: string | undefined
}

export interface Spillway {
  readonly adminUrl: string | undefined
  /** Reads the policy again. False means that it has errors, which are logged, and that the last good one stays. */
  reload(): Promise<boolean>
}

declare module 'fastify' {
  interface FastifyInstance {
    readonly spillway: Spillway
  }
  interface FastifyRequest {
    /** Set from Spillway's `onRequest` hook on. */
    readonly spillway: Decision
  }
}

/** Gives an application's routes a policy's quotas, classes and shedding. docs/fastify.md is the guide. */
export const spillway: FastifyPluginAsync<SpillwayOptions> = fastifyPlugin(
  async (app: FastifyInstance, options: SpillwayOptions): Promise<void> => {
    const runtime = await startInService(app, options)
    // A service may call `process.exit` as soon as it has closed.
    app.addHook('onClose', (): Promise<void> => standardOutput.flush())
    await protect(app, runtime, { hasListener: false })
  },
  { name: 'spillway', fastify: '5.x' },
)

export default spillway
