/** Each colour on a light page and on a dark one. The classes have the dashboard's. */
const PALETTE = {
  card: ['#ffffff', '#161d28'],
  line: ['#dde2e9', '#2c3749'],
  text: ['#16202e', '#e6ebf2'],
  muted: ['#5b6778', '#97a3b4'],
  good: ['#15924a', '#4ade80'],
  warn: ['#d97706', '#fbbf24'],
  bad: ['#dc2f2f', '#f87171'],
  critical: ['#1d4ed8', '#5b8cff'],
  interactive: ['#14a89a', '#2cc7b5'],
  background: ['#eeb028', '#f0bd4a'],
  bulk: ['#d9578a', '#ec74a3'],
} as const

export type Colour = keyof typeof PALETTE

export const FONT = "system-ui, -apple-system, 'Segoe UI', Helvetica, Arial, sans-serif"

export const paint = (colour: Colour): string => `var(--${colour})`

function variables(scheme: 0 | 1): string {
  const declarations = Object.entries(PALETTE).map(([name, values]): string => `--${name}:${values[scheme]}`)
  return `:root{${declarations.join(';')}}`
}

export const STYLE = `${variables(0)}@media (prefers-color-scheme:dark){${variables(1)}}`
