import { byId } from './elements.ts'
import { formatNumber, formatTime } from './format.ts'

export interface Line {
  readonly label: string
  /** The name of a CSS variable. */
  readonly color: string
  /** Areas are stacked in order, the first at the bottom. */
  readonly style: 'area' | 'solid' | 'dashed'
  readonly values: readonly (number | null)[]
}

/** The visible time grows with the history, from this. */
const MIN_SPAN_SECONDS = 60
/** uPlot's own steps jump from one minute to five, which leaves a phone's axis with one label or none. */
const TICK_SECONDS = [10, 15, 30, 60, 120, 300, 600, 1800, 3600, 21_600, 86_400]

function themeColor(name: string): () => string {
  return (): string => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`)
}

const timeOf = (unixSeconds: number | undefined): string => (unixSeconds ? formatTime(unixSeconds * 1000) : '–')

/** uPlot follows only a mouse. */
function followTouch(plot: uPlot): void {
  for (const type of ['pointerdown', 'pointermove'] as const) {
    plot.over.addEventListener(type, ({ pointerType, offsetX, offsetY }): void => {
      if (pointerType === 'touch') plot.setCursor({ left: offsetX, top: offsetY })
    })
  }
}

/** A value between two gaps makes no line, and a class with few requests has only such values. */
function lonePoints({ data }: uPlot, series: number): number[] {
  const values = [...(data[series] ?? [])]
  const has = (index: number): boolean => typeof values[index] === 'number'
  return [...values.keys()].filter((index): boolean => has(index) && !has(index - 1) && !has(index + 1))
}

function stack(lines: readonly Line[]): (number | null)[][] {
  let floor: (number | null)[] = []
  return lines.map(({ style, values }): (number | null)[] => {
    if (style !== 'area') return [...values]
    floor = values.map((value, index): number | null => (value === null ? null : value + (floor[index] ?? 0)))
    return floor
  })
}

/** A time chart whose legend gives the time and the values under the pointer, or else the latest. */
export class Chart {
  readonly #parent: HTMLElement
  readonly #heightPx: number
  #plot: uPlot | undefined
  #lines: readonly Line[] = []

  constructor(id: string, heightPx: number) {
    this.#parent = byId(id)
    this.#heightPx = heightPx
    new ResizeObserver((): void => this.#plot?.setSize(this.#size())).observe(this.#parent)
    matchMedia('(prefers-color-scheme: dark)').addEventListener('change', (): void => this.#plot?.redraw())
  }

  draw(unixSeconds: number[], lines: readonly Line[]): void {
    const labels = (all: readonly Line[]): string => all.map((line): string => line.label).join()
    const sameLines = labels(lines) === labels(this.#lines)
    this.#lines = lines
    const data: uPlot.AlignedData = [unixSeconds, ...stack(lines)]
    if (this.#plot && sameLines) this.#plot.setData(data)
    else {
      this.#plot?.destroy()
      this.#plot = new uPlot(this.#options(), data, this.#parent)
      followTouch(this.#plot)
    }
  }

  #size(): { width: number; height: number } {
    return { width: this.#parent.clientWidth, height: this.#heightPx }
  }

  #options(): uPlot.Options {
    const lines = this.#lines
    const axis = { stroke: themeColor('muted'), font: '11px system-ui, sans-serif', ticks: { show: false } }
    const marker = (_plot: uPlot, series: number): string => `var(--${lines[series - 1]?.color})`
    return {
      ...this.#size(),
      padding: [8, 26, 0, 0],
      cursor: { y: false, points: { show: false }, drag: { x: false }, sync: { key: 'time' } },
      legend: { markers: { width: 0, fill: marker } },
      scales: {
        x: { range: (_plot, min, max): uPlot.Range.MinMax => [Math.min(min, max - MIN_SPAN_SECONDS), max] },
        y: { range: (_plot, _min, max): uPlot.Range.MinMax => [0, Math.max(4, max * 1.1)] },
      },
      axes: [
        {
          ...axis,
          size: 24,
          space: 68,
          incrs: TICK_SECONDS,
          grid: { show: false },
          values: (_plot, at): string[] => at.map(timeOf),
        },
        { ...axis, size: 48, space: 24, grid: { stroke: themeColor('line'), width: 1 } },
      ],
      series: [
        {
          label: 'at',
          value: (plot, _value, _series, at): string => timeOf(plot.data[0][at ?? plot.data[0].length - 1]),
        },
        ...lines.map((line, index): uPlot.Series => this.#series(line, index)),
      ],
      bands: lines.flatMap(({ style }, index): uPlot.Band[] =>
        style === 'area' && index > 0 ? [{ series: [index + 1, index] }] : [],
      ),
    }
  }

  #series({ label, color, style }: Line, index: number): uPlot.Series {
    return {
      label,
      points: { show: false, filter: style === 'solid' ? lonePoints : null, size: 4, fill: themeColor(color) },
      value: (_plot, _stacked, _series, at): string => formatNumber(this.#lines[index]?.values.at(at ?? -1)),
      ...(style === 'area'
        ? { width: 0, fill: themeColor(color) }
        : { width: 1.75, stroke: themeColor(color), dash: style === 'dashed' ? [5, 4] : [] }),
    }
  }
}
