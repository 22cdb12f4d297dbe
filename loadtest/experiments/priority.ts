import { PRIORITIES } from '../../src/policy/priority.ts'
import { curves } from '../charts/panels.ts'
import { figure, percent, table } from '../harness/output.ts'
import { CAPACITY_RPS, CLASS_POLICY, CLASS_STREAMS, overload } from '../load/overload.ts'
import type { Span, Tally } from '../load/tally.ts'
import { classAreas, goodput, OVER_TIME, offeredLine, refused } from './by-class.ts'
import type { Experiment, Findings } from './experiment.ts'

const MILD = 1.3
const SEVERE = 2

/** The share of each class that is served if capacity goes to the classes strictly in order. */
export function strictShares(offeredRps: readonly number[], capacityRps: number): number[] {
  let leftRps = capacityRps
  return offeredRps.map((rps): number => {
    const servedRps = Math.min(rps, leftRps)
    leftRps -= servedRps
    return servedRps / rps
  })
}

function rows(load: number, tally: Tally, span: Span): string[][] {
  const classes = PRIORITIES.map((name) => tally.summary(span, name))
  const all = tally.summary(span)
  const offered = classes.map(({ offeredRps }): number => offeredRps)
  const ideal = [...strictShares(offered, CAPACITY_RPS), ...strictShares([all.offeredRps], CAPACITY_RPS)]
  return [...classes, all].map(({ offeredRps, goodputRps, shares, p50Ms, p99Ms }, rank): string[] => [
    rank === 0 ? figure(100 * load, 0, '%') : '',
    PRIORITIES[rank] ?? 'all',
    figure(offeredRps),
    figure(goodputRps),
    percent(shares.served),
    percent(ideal[rank] as number),
    figure(p50Ms),
    figure(p99Ms),
  ])
}

export const priority: Experiment = {
  about: 'which classes are served at 130% and at 200% of capacity',

  async run(seconds = 35): Promise<Findings> {
    const calm = Math.ceil(seconds / 7)
    const step = calm + Math.round((seconds - calm) / 2)
    const phases = [
      { seconds: calm, rps: CAPACITY_RPS / 2 },
      { seconds: step - calm, rps: CAPACITY_RPS * MILD },
      { seconds: seconds - step, rps: CAPACITY_RPS * SEVERE },
    ]
    const tally = await overload({ label: 'Spillway', phases, streams: CLASS_STREAMS, policy: CLASS_POLICY })

    const head = ['Load', 'Class', 'Offered/s', 'Goodput/s', 'Served', 'Strict order', 'p50 ms', 'p99 ms']
    const frame = { ...OVER_TIME, yMax: 500, band: { from: calm, to: step, name: '130%' } }
    const level = { value: CAPACITY_RPS, name: 'capacity' }
    const served = [offeredLine(tally, seconds), ...classAreas(tally, seconds, goodput)]
    return {
      table: table(head, [...rows(MILD, tally, [calm, step]), ...rows(SEVERE, tally, [step, seconds])], 2),
      chart: {
        title: 'Who is served as the load rises',
        subtitle: 'The load steps from 50% of capacity to 130%, then to 200%. The gateway is not told the capacity.',
        panels: [
          curves({ title: 'Goodput', ...frame, level, series: served }),
          curves({ title: 'Shed', ...frame, series: classAreas(tally, seconds, refused).reverse() }),
        ],
      },
    }
  },
}
