import Fastify from 'fastify'
import { Registry } from 'prom-client'
import { type Clock, every, type Timer } from '../clock.ts'
import type { Log } from '../log.ts'
import type { GatewayView } from '../telemetry/gateway-view.ts'
import { RequestLog } from '../telemetry/logs/request-log.ts'
import { SheddingLog } from '../telemetry/logs/shedding-log.ts'
import { durationMetric } from '../telemetry/metrics/duration-metric.ts'
import { addProcessMetrics } from '../telemetry/metrics/process-metrics.ts'
import { addSheddingMetrics } from '../telemetry/metrics/shedding-metrics.ts'
import { addStateMetrics } from '../telemetry/metrics/state-metrics.ts'
import { addTrafficMetrics } from '../telemetry/metrics/traffic-metrics.ts'
import type { Observer } from '../telemetry/observer.ts'
import { Recorder } from '../telemetry/recorder.ts'
import { RefusalBook } from '../telemetry/refusals/refusal-book.ts'
import { Tally } from '../telemetry/tally.ts'
import { guardApi } from './api/api-guard.ts'
import { addOperatorRoutes } from './api/operator-routes.ts'
import { addPolicyRoute } from './api/policy-route.ts'
import { Fleet } from './fleet/fleet.ts'
import { Monitor } from './health/monitor.ts'
import { DashboardFleet } from './live/dashboard-fleet.ts'
import { addDashboardRoutes } from './live/dashboard-routes.ts'
import type { DemoControls } from './live/demo-controls.ts'
import { addDemoRoutes } from './live/demo-routes.ts'

const TICK_MS = 1000
const REQUEST_TIMEOUT_MS = 30_000

export interface AdminOptions {
  readonly clock: Clock
  readonly log: Log
  /** Opens /api/. Unset or empty, the API is off. */
  readonly token: string | undefined
  readonly demo?: DemoControls | undefined
}

/** The admin port, and the observer that feeds it. The view is not called before the first report, `listen` or `joinFleet`. */
export class Admin {
  readonly observer: Observer
  readonly #server = Fastify({ forceCloseConnections: true, requestTimeout: REQUEST_TIMEOUT_MS })
  readonly #tally: Tally
  readonly #view: GatewayView
  readonly #clock: Clock
  readonly #requestLog: RequestLog
  readonly #sheddingLog: SheddingLog
  readonly #monitor: Monitor
  readonly #fleet: Fleet
  #ticker: Timer | undefined

  constructor(view: GatewayView, { clock, log, token, demo }: AdminOptions) {
    const book = new RefusalBook(clock)
    this.#tally = new Tally(clock)
    this.#view = view
    this.#clock = clock
    this.#requestLog = new RequestLog(clock, log)
    this.#sheddingLog = new SheddingLog(clock, log)
    this.#monitor = new Monitor(view, this.#tally, clock)
    this.#fleet = new Fleet(view, this.#tally, book, this.#monitor, clock)
    this.observer = new Recorder(view, this.#tally, book, this.#requestLog, this.#sheddingLog)

    // A token read from a secret file often ends in a newline, which no header can carry.
    const tokens = [token?.trim(), demo?.token].filter((each): each is string => Boolean(each))
    const fleet = this.#fleet
    this.#addProbes()
    addDashboardRoutes(this.#server, {
      view,
      fleet: new DashboardFleet(fleet, clock),
      monitor: this.#monitor,
      clock,
      apiEnabled: tokens.length > 0,
      demo,
    })
    this.#server.register(
      async (api): Promise<void> => {
        guardApi(api, tokens, log)
        addOperatorRoutes(api, { view, fleet, book, clock, log })
        addPolicyRoute(api, view, this.#tally)
        if (demo) addDemoRoutes(api, demo)
      },
      { prefix: '/api' },
    )
  }

  /** Returns the port's URL. */
  listen(address: { readonly host: string; readonly port: number }): Promise<string> {
    return this.#server.listen({ host: address.host, port: address.port })
  }

  /** Other gateways see this one whether or not it has an admin port. */
  joinFleet(): void {
    this.#fleet.publish()
    this.#ticker = every(this.#clock, TICK_MS, (): void => {
      this.#tally.follow(this.#view.policy())
      this.#monitor.look()
      this.#fleet.publish()
    })
  }

  async close(): Promise<void> {
    this.#ticker?.cancel()
    this.#requestLog.close()
    this.#sheddingLog.close()
    await Promise.all([this.#server.close(), this.#ticker && this.#fleet.leave()])
  }

  #addProbes(): void {
    const registry = new Registry()
    addTrafficMetrics(registry, this.#tally)
    addStateMetrics(registry, this.#view, this.#tally)
    addSheddingMetrics(registry, this.#view, this.#tally)
    addProcessMetrics(registry)

    this.#server.get('/healthz', (): string => 'ok\n')
    this.#server.get('/readyz', (_request, reply): string => {
      const reason = this.#view.unreadyReason()
      reply.code(reason === undefined ? 200 : 503)
      return `${reason ?? 'ready'}\n`
    })
    this.#server.get('/metrics', async (_request, reply): Promise<string> => {
      this.#tally.follow(this.#view.policy())
      reply.type(registry.contentType)
      return (await registry.metrics()) + durationMetric(this.#tally)
    })
  }
}
