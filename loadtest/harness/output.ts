import { mkdirSync, writeFileSync } from 'node:fs'
import { availableParallelism, cpus, type } from 'node:os'
import { dirname, join, relative } from 'node:path'
import { markdownTable } from 'markdown-table'
import { ROOT } from './processes.ts'

export const RESULTS = join(ROOT, 'loadtest/results')
export const MACHINE = `${availableParallelism()} × ${cpus()[0]?.model}, ${type()}, Node ${process.versions.node}`

const NOTHING = '–'
const BAR_WIDTH = 20
/** Where a line cannot be rewritten, a new one is printed at each tenth of the way. */
const LOGGED_STEPS = 10

/** Aligned Markdown, which reads well in a terminal too. Columns after the first `labels` are numbers. */
export function table(head: readonly string[], rows: readonly string[][], labels = 1): string {
  return markdownTable([head, ...rows], { align: head.map((_, column): string => (column < labels ? 'l' : 'r')) })
}

export function figure(value: number, decimals = 0, unit = ''): string {
  if (!Number.isFinite(value)) return NOTHING
  return value.toLocaleString('en-US', { minimumFractionDigits: decimals, maximumFractionDigits: decimals }) + unit
}

/** Never rounds to all or to none. */
export function percent(share: number): string {
  return figure(100 * (share > 0 && share < 1 ? Math.min(0.999, Math.max(0.001, share)) : share), 1, '%')
}

export function save(path: string, text: string): void {
  mkdirSync(dirname(path), { recursive: true })
  writeFileSync(path, text)
  console.log(`Wrote ${relative(process.cwd(), path)}`)
}

/** One task's progress, on standard error. */
export class Progress {
  readonly #label: string
  #loggedStep = 0

  constructor(label: string) {
    this.#label = label
  }

  show(share: number, detail = ''): void {
    const filled = Math.round(Math.min(1, share) * BAR_WIDTH)
    const line = `${this.#label} ${'█'.repeat(filled)}${'░'.repeat(BAR_WIDTH - filled)} ${detail}`
    const step = Math.floor(share * LOGGED_STEPS)
    if (process.stderr.isTTY) process.stderr.write(`\r${line.slice(0, process.stderr.columns - 1)}\x1b[K`)
    else if (step > this.#loggedStep) console.error(line)
    this.#loggedStep = step
  }

  end(): void {
    if (process.stderr.isTTY) process.stderr.write('\n')
  }
}
