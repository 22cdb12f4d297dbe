import type { FastifyInstance } from 'fastify'
import type { Clock } from '../../clock.ts'
import type { Log } from '../../log.ts'
import type { GatewayView } from '../../telemetry/gateway-view.ts'
import { type RefusalBook, SPAN_MS } from '../../telemetry/refusals/refusal-book.ts'
import { MAX_RANKED } from '../../telemetry/refusals/refusal-summary.ts'
import type { CostReport, FleetReport, RefusedReport, SheddingReport } from '../../telemetry/reports.ts'
import { describeUpstream } from '../../telemetry/shedding-report.ts'
import type { Fleet } from '../fleet/fleet.ts'
import { addBalanceRoutes } from './balance-routes.ts'
import { suggestCosts } from './endpoint-costs.ts'

interface Sources {
  readonly view: GatewayView
  readonly fleet: Fleet
  readonly book: RefusalBook
  readonly clock: Clock
  readonly log: Log
}

const RANKING_QUERY = {
  type: 'object',
  properties: { top: { type: 'integer', minimum: 1, maximum: MAX_RANKED, default: 20 } },
}

export function addOperatorRoutes(api: FastifyInstance, { view, fleet, book, clock, log }: Sources): void {
  const sinceUnixMs = (): number => book.pages()[0].span * SPAN_MS

  addBalanceRoutes(api, { view, fleet, log }, sinceUnixMs)

  api.get<{ Querystring: { top: number } }>(
    '/callers',
    { schema: { querystring: RANKING_QUERY } },
    async (request): Promise<RefusedReport> => {
      const [scope, callers] = await fleet.ranking()
      return { ...scope, sinceUnixMs: sinceUnixMs(), callers: callers.slice(0, request.query.top) }
    },
  )

  api.get('/endpoints', async (): Promise<CostReport> => {
    const [scope, measured] = await fleet.latencies()
    const { endpoints, unmatched } = view.policy()
    return { ...scope, ...suggestCosts([...endpoints, unmatched], measured) }
  })

  api.get('/shedding', (): SheddingReport => {
    return { ...fleet.standpoint(), unixMs: clock.unixMs(), upstreams: view.shedding(true).map(describeUpstream) }
  })

  api.get('/fleet', (): Promise<FleetReport> => fleet.gateways())
}
