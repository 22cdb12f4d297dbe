import * as Plot from '@observablehq/plot'
import { parseHTML } from 'linkedom'
import { type Colour, FONT, paint, STYLE } from './theme.ts'

/** What the legend says of a line, an area or a bar. */
export interface Key {
  readonly name: string
  readonly colour: Colour
  readonly style: 'area' | 'line' | 'dashed'
}

export interface Panel {
  readonly title: string
  readonly keys: readonly Key[]
  readonly plot: Plot.PlotOptions
}

export interface Chart {
  readonly title: string
  readonly subtitle: string
  /** Laid out two to a row. */
  readonly panels: readonly Panel[]
}

const WIDTH = 920
const PADDING = 24
const HEADER_HEIGHT = 112
const PANEL_HEIGHT = 300
const PANEL_TITLE_HEIGHT = 22
/** A generous mean for the legend's text, since no font is at hand to measure. */
const CHARACTER_WIDTH = 7.2

const escaped = (text: string): string => text.replace(/[&<>]/g, (sign): string => `&#${sign.charCodeAt(0)};`)

function label(text: string, x: number, y: number, size: number, colour: Colour, weight = 400): string {
  const style = `font-size="${size}" font-weight="${weight}" fill="${paint(colour)}"`
  return `<text x="${x}" y="${y}" ${style}>${escaped(text)}</text>`
}

function legend(panels: readonly Panel[], y: number): string[] {
  const keys = new Map(panels.flatMap((panel) => panel.keys.map((key): [string, Key] => [key.name, key])))
  let x = PADDING
  return [...keys.values()].map(({ name, colour, style }): string => {
    const dashes = style === 'dashed' ? ' stroke-dasharray="4 3"' : ''
    const swatch =
      style === 'area'
        ? `<rect x="${x + 4}" y="${y - 11}" width="14" height="13" rx="3" fill="${paint(colour)}"/>`
        : `<path d="M${x} ${y - 4.5}h18" stroke="${paint(colour)}" stroke-width="2.5"${dashes}/>`
    const entry = swatch + label(name, x + 24, y, 13, 'text')
    x += 42 + Math.round(name.length * CHARACTER_WIDTH)
    return entry
  })
}

/** A standalone SVG. It follows the reader's colour scheme, on a card of its own so that it reads on any page. */
export function drawChart({ title, subtitle, panels }: Chart): string {
  const { document } = parseHTML('<html></html>')
  const columns = Math.min(2, panels.length)
  const width = (WIDTH - PADDING) / columns - PADDING
  const height = HEADER_HEIGHT + Math.ceil(panels.length / columns) * PANEL_HEIGHT
  const drawn = panels.map((panel, index): string => {
    const x = PADDING + (index % columns) * (width + PADDING)
    const y = HEADER_HEIGHT + Math.floor(index / columns) * PANEL_HEIGHT
    const style = { color: paint('muted'), fontSize: '12px', fontFamily: 'inherit' }
    const size = { width, height: PANEL_HEIGHT - PANEL_TITLE_HEIGHT - 14 }
    const plot = Plot.plot({ document, style, ...size, ...panel.plot })
    const body = `<g transform="translate(0 ${PANEL_TITLE_HEIGHT})">${plot.outerHTML}</g>`
    return `<g transform="translate(${x} ${y})">${label(panel.title, 0, 14, 14, 'text', 600)}${body}</g>`
  })
  const frame = `width="${WIDTH}" height="${height}" viewBox="0 0 ${WIDTH} ${height}"`
  const card = `x="0.5" y="0.5" width="${WIDTH - 1}" height="${height - 1}" rx="10"`
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" ${frame} role="img" font-family="${FONT}">`,
    `<title>${escaped(title)}</title><desc>${escaped(subtitle)}</desc><style>${STYLE}</style>`,
    `<rect ${card} fill="${paint('card')}" stroke="${paint('line')}"/>`,
    label(title, PADDING, 38, 19, 'text', 650),
    label(subtitle, PADDING, 60, 13, 'muted'),
    ...legend(panels, 91),
    ...drawn,
    '</svg>\n',
  ].join('\n')
}
