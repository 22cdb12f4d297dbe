import { PRIORITIES } from '../../src/policy/priority.ts'
import type { Series } from '../charts/panels.ts'
import type { Summary, Tally } from '../load/tally.ts'

export const OVER_TIME = { xLabel: 'seconds', yLabel: 'requests a second' }

export const goodput = (summary: Summary): number => summary.goodputRps
export const refused = ({ offeredRps, shares }: Summary): number => offeredRps * (shares.shed + shares.limited) || 0

export function offeredLine(tally: Tally, seconds: number): Series {
  const points = tally.series(seconds, (summary): number => summary.offeredRps)
  return { name: 'offered', colour: 'muted', style: 'dashed', points }
}

export function classAreas(tally: Tally, seconds: number, read: (summary: Summary) => number): Series[] {
  return PRIORITIES.map(
    (name): Series => ({ name, colour: name, style: 'area', points: tally.series(seconds, read, name) }),
  )
}
