import Fastify from 'fastify'
import { onTestFinished, vi } from 'vitest'
import spillway from '../../src/index.ts'
import { folderWith, readMetric } from './gateway.ts'

/** A listening application with the plugin. `before` adds what comes ahead of it, and `addRoutes` the rest. */
export async function serviceWith(policy, addRoutes, { fastify = {}, before = (_) => {} } = {}) {
  vi.stubEnv('XDG_STATE_HOME', folderWith({}))
  const app = Fastify({ forceCloseConnections: true, ...fastify })
  onTestFinished(() => app.close())
  before(app)
  await app.register(spillway, { policy, admin: '127.0.0.1:0' })
  await addRoutes(app)
  const url = await app.listen({ host: '127.0.0.1', port: 0 })
  return { app, url, metric: (name, labels = {}) => readMetric(app.spillway.adminUrl, name, labels) }
}
