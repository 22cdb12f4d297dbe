import type { Priority } from '../../src/policy/priority.ts'
import { curves } from '../charts/panels.ts'
import { CALLER_HEADER, CALLERS_BY_HEADER, startGateway } from '../harness/gateway.ts'
import { figure, percent, table } from '../harness/output.ts'
import { startScript } from '../harness/processes.ts'
import { type Call, keepAliveClient } from '../load/clients.ts'
import { offer, type Stream } from '../load/offer.ts'
import { goodput, OVER_TIME, offeredLine } from './by-class.ts'
import type { Experiment, Findings } from './experiment.ts'

const WORKERS = 10
const SERVICE_MS = 50
const CAPACITY_RPS = (WORKERS * 1000) / SERVICE_MS
const TIMEOUT_SECONDS = 1
const CALLERS = 50

const FIELDS: readonly { name: string; operation: string; weight: number; priority: Priority }[] = [
  { name: 'checkout', operation: 'mutation', weight: 0.1, priority: 'critical' },
  { name: 'product', operation: 'query', weight: 0.2, priority: 'interactive' },
  { name: 'salesReport', operation: 'query', weight: 0.7, priority: 'bulk' },
]

/** The same callers send every kind, and every operation is named Checkout, so only the root field tells them apart. */
const STREAMS = FIELDS.map(({ name, operation, weight }): Stream => {
  const query = `${operation} Checkout($id: ID!) { ${name}(id: $id) { id } }`
  const body = JSON.stringify({ query, operationName: 'Checkout', variables: { id: '1' } })
  const call: Stream['call'] = (random): Call => {
    const headers = { 'content-type': 'application/json', [CALLER_HEADER]: `${Math.floor(random() * CALLERS)}` }
    return { method: 'POST', path: '/graphql', headers, body }
  }
  return { group: name, weight, call }
})

const ENDPOINTS = {
  'By path': [{ match: '/graphql' }],
  'By root field': FIELDS.map(({ name, priority }) => ({
    match: '/graphql',
    when: { 'graphql.field': name },
    priority,
  })),
}

export const graphql: Experiment = {
  about: 'checkouts and reports on one GraphQL path, at twice the capacity',

  async run(seconds = 16): Promise<Findings> {
    const calm = Math.ceil(seconds / 4)
    const phases = [
      { seconds: calm, rps: CAPACITY_RPS / 2 },
      { seconds: seconds - calm, rps: CAPACITY_RPS * 2 },
    ]
    const rows: string[][] = []
    const panels: ReturnType<typeof curves>[] = []
    for (const [title, endpoints] of Object.entries(ENDPOINTS)) {
      const service = await startScript('loadtest/load/graphql-service.ts', String(WORKERS), String(SERVICE_MS))
      const gateway = await startGateway({ upstream: service.announced, callers: CALLERS_BY_HEADER, endpoints })
      const client = keepAliveClient(gateway.url, TIMEOUT_SECONDS)
      const tally = await offer(title, { phases, streams: STREAMS }, client.send)
      await client.close()
      await Promise.all([gateway.stop(), service.stop()])

      for (const [index, { name }] of FIELDS.entries()) {
        const { offeredRps, shares, p99Ms } = tally.summary([calm, seconds], name)
        const outcomes = [shares.served, shares.shed].map(percent)
        rows.push([index === 0 ? title : '', name, figure(offeredRps), ...outcomes, figure(p99Ms)])
      }
      const areas = FIELDS.map(({ name, priority }) => {
        return { name, colour: priority, style: 'area' as const, points: tally.series(seconds, goodput, name) }
      })
      const level = { value: CAPACITY_RPS, name: 'capacity' }
      panels.push(curves({ title, ...OVER_TIME, yMax: 500, level, series: [offeredLine(tally, seconds), ...areas] }))
    }
    return {
      table: table(['Policy', 'Root field', 'Offered/s', 'Served', 'Shed', 'p99 ms'], rows, 2),
      chart: {
        title: 'One path, three kinds of work',
        subtitle: 'The load on a GraphQL server steps from half of its capacity to twice it.',
        panels,
      },
    }
  },
}
