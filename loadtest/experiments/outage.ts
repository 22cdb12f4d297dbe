import { setTimeout as sleep } from 'node:timers/promises'
import type { Panel } from '../charts/chart.ts'
import { curves } from '../charts/panels.ts'
import { CALLER_HEADER, CALLERS_BY_HEADER } from '../harness/gateway.ts'
import { figure, percent, table } from '../harness/output.ts'
import { startRedis } from '../harness/redis.ts'
import { CAPACITY_RPS, overload, streamOf } from '../load/overload.ts'
import type { Span, Tally } from '../load/tally.ts'
import { goodput, OVER_TIME } from './by-class.ts'
import type { Experiment, Findings } from './experiment.ts'

const LEGITIMATE_RPS = 0.6 * CAPACITY_RPS
const ABUSE_RPS = 2.4 * CAPACITY_RPS
/** Under a limit of 10 a second, a legitimate caller sends 2 and an abusive one 120. */
const STREAMS = [streamOf('legitimate', LEGITIMATE_RPS, 60), streamOf('abusive', ABUSE_RPS, 4)]

const VARIANTS = [
  { name: 'local', onStoreFailure: 'local', knowsCallers: true },
  { name: 'deny', onStoreFailure: 'deny', knowsCallers: true },
  { name: 'allow', onStoreFailure: 'allow', knowsCallers: true },
  // With no `callers`, the limit still counts by the header, but to the shedder everyone is one address.
  { name: 'allow, callers unknown', onStoreFailure: 'allow', knowsCallers: false },
]

async function play(variant: (typeof VARIANTS)[number], seconds: number, [from, to]: Span): Promise<Tally> {
  const { name, onStoreFailure, knowsCallers } = variant
  let redis = await startRedis()
  const tally = await overload({
    label: name.padEnd(22),
    phases: [{ seconds, rps: LEGITIMATE_RPS + ABUSE_RPS }],
    streams: STREAMS,
    policy: {
      redis: redis.url,
      callers: knowsCallers ? CALLERS_BY_HEADER : undefined,
      limits: { each: { rate: '10/s', per: `header.${CALLER_HEADER}`, onStoreFailure } },
    },
    async meanwhile(): Promise<void> {
      await Promise.all([sleep(from * 1000).then(() => redis.stop()), sleep(to * 1000)])
      redis = await startRedis(redis.port)
    },
  })
  await redis.stop()
  return tally
}

export const outage: Experiment = {
  about: 'Redis dies while abusive callers offer 240% of capacity, under each onStoreFailure',

  async run(seconds = 16): Promise<Findings> {
    const from = Math.round(seconds / 4)
    const to = seconds - from
    const rows: string[][] = []
    const panels: Panel[] = []
    for (const variant of VARIANTS) {
      const tally = await play(variant, seconds, [from, to])
      const legitimate = tally.summary([from, to], 'legitimate')
      const abusive = tally.summary([from, to], 'abusive')
      const served = percent(legitimate.shares.served)
      const before = percent(tally.summary([0, from], 'legitimate').shares.served)
      const rates = [legitimate.goodputRps, abusive.goodputRps].map((rps): string => figure(rps))
      rows.push([variant.name, before, served, figure(legitimate.p99Ms), ...rates])
      panels.push(
        curves({
          title: `${variant.name}: ${served} served`,
          ...OVER_TIME,
          yMax: CAPACITY_RPS * 1.25,
          band: { from, to, name: 'Redis is dead' },
          series: [
            { name: 'legitimate', colour: 'good', style: 'area', points: tally.series(seconds, goodput, 'legitimate') },
            { name: 'abusive', colour: 'bad', style: 'area', points: tally.series(seconds, goodput, 'abusive') },
          ],
        }),
      )
    }
    const head = ['onStoreFailure', 'Legitimate served before', 'In the outage', 'p99 ms', 'Legitimate/s', 'Abusive/s']
    return {
      table: table(head, rows),
      chart: {
        title: 'Goodput while Redis is dead, by onStoreFailure',
        subtitle: `Legitimate callers offer ${LEGITIMATE_RPS} a second and abusive ones ${ABUSE_RPS}. Titles give the legitimate share served in the outage.`,
        panels,
      },
    }
  },
}
