import type { Counts, DashboardState, Sample } from '../live/dashboard-state.ts'
import { OFFERED, SHED } from '../live/fates.ts'
import { Chart, type Line } from './chart.ts'
import { count, FAILURES, sum } from './counts.ts'

const LIMIT_COLORS = ['other', 'warn', 'good', 'bad']
/** A sample begins where the last one ended, give or take this, unless the gateway was not running. */
const GAP_MS = 250

const goodput = new Chart('goodput', 150)
const shed = new Chart('shed', 150)
const failures = new Chart('failures', 120)
const latency = new Chart('latency', 120)
const concurrency = new Chart('concurrency', 120)
const quotas = new Chart('quotas', 120)

/** One without a sample breaks the lines. */
interface Point {
  readonly unixMs: number
  readonly sample?: Sample
}

type Read = (sample: Sample) => number | null

function withGaps(samples: readonly Sample[], nowUnixMs: number): Point[] {
  const points = samples.flatMap((sample, index): Point[] => {
    const point = { unixMs: sample.unixMs, sample }
    const beganUnixMs = sample.unixMs - 1000 * sample.seconds
    return beganUnixMs - (samples[index - 1]?.unixMs ?? Infinity) > GAP_MS ? [{ unixMs: beganUnixMs }, point] : [point]
  })
  return nowUnixMs - (points.at(-1)?.unixMs ?? 0) > 2000 ? [...points, { unixMs: nowUnixMs }] : points
}

/** The limits that refused most, then the rest as one. */
function limitGroups(samples: readonly Sample[]): [label: string, color: string, limits: string[]][] {
  const totals = new Map<string, number>()
  for (const { refusalsByLimit } of samples) {
    for (const [name, refused] of refusalsByLimit) totals.set(name, refused + (totals.get(name) ?? 0))
  }
  const ranked = [...totals].sort((a, b): number => b[1] - a[1]).map(([name]): string => name)
  const named = ranked.splice(0, LIMIT_COLORS.length).sort()
  const groups = named.map((name, index): [string, string, string[]] => [name, LIMIT_COLORS[index] as string, [name]])
  if (groups.length === 0) return [['all limits', 'muted', []]]
  return ranked.length > 0 ? [...groups, ['other limits', 'muted', ranked]] : groups
}

function rps(names: readonly (keyof Counts)[], rank?: number): Read {
  return ({ classes, seconds }): number =>
    count(rank === undefined ? classes : classes.slice(rank, rank + 1), names) / seconds
}

function refusedRps(limits: readonly string[]): Read {
  return ({ refusalsByLimit, seconds }): number =>
    sum(refusalsByLimit.map(([name, refused]): number => (limits.includes(name) ? refused : 0))) / seconds
}

export function drawCharts({ priorities, samples }: DashboardState, nowUnixMs: number): void {
  const points = withGaps(samples, nowUnixMs)
  const times = points.map(({ unixMs }): number => unixMs / 1000)
  const line = (label: string, color: string, style: Line['style'], read: Read): Line => {
    return { label, color, style, values: points.map(({ sample }): number | null => (sample ? read(sample) : null)) }
  }
  const byClass = (style: Line['style'], read: (rank: number) => Read): Line[] =>
    priorities.map((priority, rank): Line => line(priority, priority, style, read(rank)))
  const happened = ({ values }: Line): boolean => values.some(Boolean)

  goodput.draw(times, [
    ...byClass('area', (rank): Read => rps(['served'], rank)),
    line('offered', 'text', 'dashed', rps(OFFERED)),
  ])
  shed.draw(times, [
    ...byClass('area', (rank): Read => rps(SHED, rank)),
    ...[line('would be shed', 'text', 'dashed', rps(['shadowShed']))].filter(happened),
  ])
  failures.draw(
    times,
    FAILURES.map(({ label, color, fates }): Line => line(label, color, 'area', rps(fates))).filter(
      (each): boolean => each.label !== 'Redis away' || happened(each),
    ),
  )
  latency.draw(
    times,
    byClass(
      'solid',
      (rank): Read =>
        ({ classes }): number | null =>
          classes[rank]?.p99Ms ?? null,
    ),
  )
  concurrency.draw(times, [
    line('in flight', 'other', 'area', ({ inFlight }): number => inFlight),
    line('queued', 'faint', 'area', ({ queued }): number => queued),
    line('limit', 'text', 'solid', ({ limit }): number | null => limit),
  ])
  quotas.draw(
    times,
    limitGroups(samples).map(([label, color, limits]): Line => line(label, color, 'area', refusedRps(limits))),
  )
}
