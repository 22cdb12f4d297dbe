import { PRIORITIES } from '../../src/policy/priority.ts'
import type { Panel } from '../charts/chart.ts'
import { curves } from '../charts/panels.ts'
import { figure, percent, table } from '../harness/output.ts'
import { CAPACITY_RPS, CLASS_POLICY, CLASS_STREAMS, overload } from '../load/overload.ts'
import type { Span, Tally } from '../load/tally.ts'
import { classAreas, goodput, OVER_TIME, offeredLine } from './by-class.ts'
import type { Experiment, Findings } from './experiment.ts'

const CALM_RPS = CAPACITY_RPS / 2
const OVERLOAD_RPS = CAPACITY_RPS * 2

function rows(run: string, tally: Tally, span: Span): string[][] {
  return [...PRIORITIES, undefined].map((priority, index): string[] => {
    const { offeredRps, throughputRps, goodputRps, shares, p99Ms } = tally.summary(span, priority)
    const rates = [offeredRps, throughputRps, goodputRps].map((rps): string => figure(rps))
    const fates = [shares.served, shares.shed, shares.timeout].map(percent)
    return [index === 0 ? run : '', priority ?? 'all', ...rates, ...fates, figure(p99Ms)]
  })
}

function panel(title: string, tally: Tally, seconds: number): Panel {
  const finished = tally.series(seconds, (summary): number => summary.throughputRps)
  return curves({
    title,
    ...OVER_TIME,
    yMax: OVERLOAD_RPS * 1.25,
    series: [
      offeredLine(tally, seconds),
      { name: 'throughput', colour: 'text', style: 'line', points: finished },
      ...classAreas(tally, seconds, goodput),
    ],
  })
}

export const collapse: Experiment = {
  about: `${OVERLOAD_RPS} requests a second on a service that can do ${CAPACITY_RPS}, without and with Spillway`,

  async run(seconds = 30): Promise<Findings> {
    const calm = { seconds: Math.round(seconds / 6), rps: CALM_RPS }
    const span: Span = [calm.seconds, seconds - calm.seconds]
    const load = { phases: [calm, { seconds: span[1] - span[0], rps: OVERLOAD_RPS }, calm], streams: CLASS_STREAMS }
    const bare = await overload({ label: 'unprotected', ...load })
    const guarded = await overload({ label: 'Spillway   ', ...load, policy: CLASS_POLICY })

    const head = ['Run', 'Class', 'Offered/s', 'Throughput/s', 'Goodput/s', 'Served', 'Shed', 'Timed out', 'p99 ms']
    const critical = (tally: Tally): string => percent(tally.summary(span, 'critical').shares.served)
    return {
      table: table(head, [...rows('unprotected', bare, span), ...rows('Spillway', guarded, span)], 2),
      chart: {
        title: `${OVERLOAD_RPS} requests a second on a service that can do ${CAPACITY_RPS}`,
        subtitle:
          'Throughput is the work that the service finishes. Goodput, in colour, is what reaches its client within 1 s.',
        panels: [
          panel(`Unprotected: ${critical(bare)} of critical calls served`, bare, seconds),
          panel(`Behind Spillway: ${critical(guarded)} of critical calls served`, guarded, seconds),
        ],
      },
    }
  },
}
