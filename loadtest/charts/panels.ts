import * as Plot from '@observablehq/plot'
import { figure } from '../harness/output.ts'
import { sum } from '../harness/statistics.ts'
import type { Key, Panel } from './chart.ts'
import { paint } from './theme.ts'

export interface Series extends Key {
  readonly points: readonly (readonly [x: number, y: number])[]
}

/** A level to compare with, such as a capacity or a limit. */
interface Level {
  readonly value: number
  readonly name: string
}

interface Curves {
  readonly title: string
  readonly xLabel: string
  readonly yLabel: string
  /** Areas are stacked, the first lowest. */
  readonly series: readonly Series[]
  /** Give panels the same one to make them comparable. */
  readonly yMax?: number
  readonly level?: Level
  /** A stretch of the x axis to shade. */
  readonly band?: { readonly from: number; readonly to: number; readonly name: string }
}

const HALO = { fill: paint('text'), stroke: paint('card'), strokeWidth: 3 }
const GRID = { stroke: paint('line'), strokeOpacity: 1, ticks: 5 }

export function curves({ title, xLabel, yLabel, series, yMax, level, band }: Curves): Panel {
  const marks: Plot.Markish[] = [Plot.gridY(GRID)]
  if (band) {
    marks.push(Plot.rect([band], { x1: 'from', x2: 'to', fill: paint('muted'), fillOpacity: 0.12 }))
    marks.push(Plot.text([band], { x: (band.from + band.to) / 2, text: 'name', frameAnchor: 'top', dy: 5 }))
  }
  const stacked = series
    .filter(({ style }): boolean => style === 'area')
    .flatMap(({ colour, points }) => points.map(([x, y]): object => ({ x, y, fill: paint(colour) })))
  marks.push(Plot.areaY(stacked, { x: 'x', y: 'y', fill: 'fill', fillOpacity: 0.85 }))
  if (level) marks.push(Plot.ruleY([level.value], { stroke: paint('text'), strokeOpacity: 0.55 }))
  for (const { style, colour, points } of series) {
    const stroke = style === 'dashed' ? { strokeDasharray: '4 4', strokeWidth: 1.5 } : { strokeWidth: 2.25 }
    if (style !== 'area') marks.push(Plot.line(points, { stroke: paint(colour), ...stroke }))
  }
  if (level) marks.push(Plot.text([level], { y: 'value', text: 'name', frameAnchor: 'left', dx: 4, dy: -9, ...HALO }))
  marks.push(Plot.ruleY([0]))

  const axis = { tickSize: 0, tickPadding: 7, labelArrow: false }
  const plot: Plot.PlotOptions = {
    marginLeft: 58,
    marginRight: 12,
    marginTop: 28,
    marginBottom: 38,
    x: { ...axis, label: xLabel, labelAnchor: 'center', ticks: 6 },
    y: { ...axis, label: yLabel, ticks: 5, nice: true, domain: yMax === undefined ? undefined : [0, yMax] },
    color: { type: 'identity' },
    marks,
  }
  return { title, keys: series, plot }
}

interface Bars {
  readonly title: string
  readonly xLabel: string
  /** Each bar's parts, in the order of `keys`. */
  readonly bars: readonly { readonly name: string; readonly values: readonly number[] }[]
  readonly keys: readonly Omit<Key, 'style'>[]
  readonly decimals?: number
}

/** Horizontal bars. A bar of one part has its value at its end, and one of several has each in its part. */
export function bars({ title, xLabel, bars, keys, decimals = 0 }: Bars): Panel {
  const parts = bars.flatMap(({ name, values }) =>
    keys.map(({ colour }, index) => {
      const [from, value] = [sum(values.slice(0, index)), values[index] ?? 0]
      const text = value > 0 || keys.length === 1 ? figure(value, decimals) : ''
      return { name, from, to: from + value, middle: from + value / 2, text, fill: paint(colour) }
    }),
  )
  const placing: Plot.TextOptions =
    keys.length === 1 ? { x: 'to', dx: 6, textAnchor: 'start', ...HALO } : { x: 'middle', fill: paint('card') }
  const plot: Plot.PlotOptions = {
    marginLeft: 104,
    marginRight: keys.length === 1 ? 48 : 12,
    marginTop: 10,
    marginBottom: 38,
    x: { label: xLabel, labelAnchor: 'center', labelArrow: false, tickSize: 0, ticks: 5 },
    y: { label: null, domain: bars.map(({ name }): string => name), tickSize: 0, tickPadding: 8, padding: 0.35 },
    color: { type: 'identity' },
    marks: [
      Plot.gridX(GRID),
      Plot.barX(parts, { x1: 'from', x2: 'to', y: 'name', fill: 'fill' }),
      Plot.text(parts, { y: 'name', text: 'text', fontWeight: 600, ...placing }),
      Plot.ruleX([0]),
    ],
  }
  return { title, keys: keys.map((key): Key => ({ ...key, style: 'area' })), plot }
}
