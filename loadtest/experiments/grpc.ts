import { Metadata, status } from '@grpc/grpc-js'
import { PRIORITIES } from '../../src/policy/priority.ts'
import { shopClient } from '../../test/support/grpc.ts'
import { curves } from '../charts/panels.ts'
import { CALLERS_BY_HEADER, startGateway } from '../harness/gateway.ts'
import { figure, percent, table } from '../harness/output.ts'
import { startScript } from '../harness/processes.ts'
import type { Phase } from '../load/arrivals.ts'
import type { Send } from '../load/clients.ts'
import { offer } from '../load/offer.ts'
import { CAPACITY_RPS, CLASS_STREAMS, SERVICE_MS, TIMEOUT_SECONDS, WORKERS } from '../load/overload.ts'
import type { Answer, Span, Tally } from '../load/tally.ts'
import { classAreas, goodput, OVER_TIME, offeredLine } from './by-class.ts'
import type { Experiment, Findings } from './experiment.ts'

const ANSWERS: Partial<Record<status, Answer>> = { [status.UNAVAILABLE]: 503, [status.DEADLINE_EXCEEDED]: 'timeout' }
const POLICY = {
  callers: CALLERS_BY_HEADER,
  endpoints: PRIORITIES.map((priority): object => ({ match: `POST /shop.Shop/${priority}`, priority })),
}

async function trial(label: string, phases: Phase[], isProtected: boolean): Promise<Tally> {
  const service = await startScript('loadtest/load/grpc-service.ts', String(WORKERS), String(SERVICE_MS))
  const upstream = { url: service.announced, protocol: 'h2' }
  const gateway = isProtected ? await startGateway({ upstream, ...POLICY }) : undefined
  // One channel, as a calling service has, so every class shares a connection.
  const client = shopClient(gateway?.url ?? upstream.url)
  const send: Send = ({ path, headers }): Promise<Answer> =>
    new Promise((resolve): void => {
      const options = { deadline: Date.now() + TIMEOUT_SECONDS * 1000 }
      const metadata = Metadata.fromHttp2Headers(headers)
      client.makeUnaryRequest(`/shop.Shop${path}`, Buffer.from, String, 'work', metadata, options, (error) =>
        resolve(error ? (ANSWERS[error.code] ?? 'error') : 200),
      )
    })
  const tally = await offer(label, { phases, streams: CLASS_STREAMS }, send)
  client.close()
  await Promise.all([gateway?.stop(), service.stop()])
  return tally
}

function row(label: string, tally: Tally, span: Span): string[] {
  const { offeredRps, goodputRps } = tally.summary(span)
  const critical = tally.summary(span, 'critical')
  const calls = critical.offeredRps * (span[1] - span[0])
  const served = `${figure(calls * critical.shares.served)} of ${figure(calls)}`
  return [
    label,
    figure(offeredRps),
    figure(goodputRps),
    percent(goodputRps / CAPACITY_RPS),
    served,
    figure(critical.p99Ms),
  ]
}

export const grpc: Experiment = {
  about: 'a gRPC service at twice its capacity, unprotected and behind Spillway',

  async run(seconds = 35): Promise<Findings> {
    const calm = Math.ceil(seconds / 7)
    const phases = [
      { seconds: calm, rps: CAPACITY_RPS / 2 },
      { seconds: seconds - calm, rps: CAPACITY_RPS * 2 },
    ]
    const runs: [string, Tally][] = [
      ['Unprotected', await trial('Unprotected', phases, false)],
      ['Spillway', await trial('Spillway', phases, true)],
    ]

    const head = ['', 'Offered/s', 'Goodput/s', 'Of capacity', 'Critical calls served', 'Their p99 ms']
    const frame = { ...OVER_TIME, yMax: 500, level: { value: CAPACITY_RPS, name: 'capacity' } }
    const panels = runs.map(([title, tally]) =>
      curves({ title, ...frame, series: [offeredLine(tally, seconds), ...classAreas(tally, seconds, goodput)] }),
    )
    const subtitle = 'Unary calls with a deadline of 1 s. The load steps from 50% of capacity to 200%.'
    return {
      table: table(
        head,
        runs.map(([label, tally]): string[] => row(label, tally, [calm, seconds])),
      ),
      chart: { title: 'Goodput of a gRPC service under overload', subtitle, panels },
    }
  },
}
