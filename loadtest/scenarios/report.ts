import { STARVED_SHARE } from '../bench/stolen-time.ts'
import { figure, MACHINE, table } from '../harness/output.ts'
import type { Contender } from './contenders.ts'
import type { Row } from './round.ts'

/** Lag is part of every latency measured meanwhile, and this much can decide a p99 threshold. */
const NOISY_LAG_MS = 150

const lagMsOf = ({ results }: Row): number => Math.max(...results.map(({ lagMs }): number => lagMs))
const isNoisy = (row: Row): boolean => lagMsOf(row) > NOISY_LAG_MS || row.stolenShare > STARVED_SHARE

function noiseOf(rows: readonly Row[]): string {
  const stolen = Math.max(...rows.map(({ stolenShare }): number => stolenShare))
  const host = Number.isNaN(stolen)
    ? 'stolen CPU time was not measured'
    : `the host stole up to ${figure(100 * stolen, 1, '%')} of the CPU time`
  return `the generator lagged by up to ${figure(Math.max(...rows.map(lagMsOf)))} ms, and ${host}`
}

/** Every check that was missed, for the terminal. */
export function describeRow(row: Row, contenders: readonly Contender[]): string {
  const lines = row.results.map(
    ({ missed }, index): string => `  ${contenders[index]?.label}: ${missed.join('; ') || '✓'}`,
  )
  return [`${row.name}${isNoisy(row) ? ' (noisy)' : ''}: ${noiseOf([row])}`, ...lines].join('\n')
}

export function resultsTable(rows: readonly Row[], contenders: readonly Contender[], seed: number): string {
  const head = ['Scenario', ...contenders.map(({ label }): string => label)]
  const body = rows.map((row): string[] => [
    `\`${row.name}\`: ${row.scenario.about}${isNoisy(row) ? ' (noisy)' : ''}`,
    ...row.results.map(({ missed: [first] }): string => (first ? `✗ ${first}` : '✓')),
  ])
  const totals = contenders.map((_, index): string => {
    const held = rows.filter(({ results }): boolean => results[index]?.missed.length === 0)
    return `${held.length} of ${rows.length}`
  })
  const noisy = rows.filter(isNoisy).map(({ name }): string => name)
  const advice = noisy.length > 0 ? `\nPlay the noisy rows again with \`--only ${noisy.join(' ')}\`.` : ''
  const conditions = `Seed ${seed}, on ${MACHINE}.\nIn any one scenario, ${noiseOf(rows)}.${advice}`
  return `${table(head, [...body, ['Held', ...totals]], head.length)}\n\n${conditions}`
}
