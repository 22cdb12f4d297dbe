import Fastify from 'fastify'
import { Registry } from 'prom-client'
import type { Clock } from '../clock.ts'
import type { Log } from '../log.ts'
import type { DemoControls } from './demo-controls.ts'
import type { GatewayView } from './gateway-view.ts'
import type { Observer } from './observer.ts'
import { Recorder } from './recorder.ts'
import { RequestLog } from './request-log.ts'
import { addStateMetrics } from './state-metrics.ts'
import { Tally } from './tally.ts'
import { addTrafficMetrics } from './traffic-metrics.ts'

export interface AdminOptions {
  readonly clock: Clock
  readonly log: Log
  /** Opens /api/. Unset or empty, the API is off. */
  readonly token: string | undefined
  readonly demo?: DemoControls | undefined
}

/** The admin port, and the observer that feeds it. The view is not called before the first report or `listen`. */
export class Admin {
  readonly observer: Observer
  readonly #server = Fastify({ forceCloseConnections: true })
  readonly #requestLog: RequestLog

  constructor(view: GatewayView, { clock, log }: AdminOptions) {
    const tally = new Tally()
    this.#requestLog = new RequestLog(clock, log)
    this.observer = new Recorder(view, tally, this.#requestLog)

    const registry = new Registry()
    addTrafficMetrics(registry, tally)
    addStateMetrics(registry, view, tally)

    this.#server.get('/healthz', (): string => 'ok\n')
    this.#server.get('/readyz', (_request, reply): string => {
      const reason = view.unreadyReason()
      reply.code(reason === undefined ? 200 : 503)
      return `${reason ?? 'ready'}\n`
    })
    this.#server.get('/metrics', (_request, reply): Promise<string> => {
      tally.follow(view.policy())
      reply.type(registry.contentType)
      return registry.metrics()
    })
  }

  /** Returns the port's URL. */
  listen(address: { readonly host: string; readonly port: number }): Promise<string> {
    return this.#server.listen({ host: address.host, port: address.port })
  }

  async close(): Promise<void> {
    this.#requestLog.close()
    await this.#server.close()
  }
}
