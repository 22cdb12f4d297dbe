import { join } from 'node:path'
import { drawChart, type Panel } from '../charts/chart.ts'
import { curves, type Series } from '../charts/panels.ts'
import { figure, RESULTS, save, table } from '../harness/output.ts'
import type { Watched } from './fleet.ts'
import { type Book, type Check, type Ending, FAULTS, type Fault } from './verdicts.ts'

const LISTED = 15

interface Soaked {
  readonly book: Book
  readonly faults: readonly Fault[]
  readonly checks: readonly Check[]
  readonly gateways: readonly Watched[]
  readonly startMs: number
  readonly sampleEveryMs: number
}

function trafficTable({ book, faults }: Soaked): string {
  const unexplained = book.unexplained(faults)
  const rows = [...book.counts].map(([kind, { ok, aborted, limited }]): string[] => {
    const among = (endings: Ending[]): number => endings.filter((ending): boolean => ending.kind === kind).length
    const counts = [ok, aborted, limited, among(book.errors) - among(unexplained), among(unexplained)]
    return [kind.name, ...counts.map((count): string => figure(count))]
  })
  return table(['Traffic', 'Served', 'Client left', 'Over its limit', 'Explained by a fault', 'Unexplained'], rows)
}

function evidence({ book, faults, gateways, startMs }: Soaked): string[] {
  const at = (ms: number): string => figure((ms - startMs) / 1000, 2, ' s')
  const errors = book.unexplained(faults).map(({ kind, result, startMs: fromMs, endMs }): string => {
    const fault = faults.findLast((each): boolean => each.startMs <= endMs)
    const last = fault ? `${fault.name}, ${at(fault.startMs)} to ${at(fault.endMs)}` : 'none'
    return `${kind.name}: ${result}, ${at(fromMs)} to ${at(endMs)} (last fault: ${last})`
  })
  return [...gateways.flatMap(({ strayLines }) => strayLines), ...errors].map((line): string => `- ${line}`)
}

function memoryChart({ gateways, sampleEveryMs }: Soaked): string {
  const panel = (title: string, field: 'liveMb' | 'residentMb'): Panel => {
    const series = gateways.map((gateway, index): Series => {
      const points = gateway[field].map((mb, sample) => [((sample + 1) * sampleEveryMs) / 1000, mb] as const)
      return { name: `gateway ${index + 1}`, colour: index === 0 ? 'critical' : 'warn', style: 'line', points }
    })
    return curves({ title, xLabel: 'seconds', yLabel: 'MB', series })
  }
  const panels = [panel('Live: heap and buffers', 'liveMb'), panel('Resident', 'residentMb')]
  return drawChart({
    title: 'Memory over the soak',
    subtitle: 'Each sample follows a full garbage collection.',
    panels,
  })
}

export function report(soaked: Soaked): void {
  const injected = FAULTS.map((name) => `${soaked.faults.filter((fault) => fault.name === name).length} × ${name}`)
  const rows = soaked.checks.map(({ name, passed, found }): string[] => [passed ? 'pass' : 'FAIL', name, found])
  const summary = [`Faults: ${injected.join(', ')}.`, trafficTable(soaked), table(['', 'Check', 'Found'], rows, 2)]
  const lines = evidence(soaked)
  console.log(`\n${[...summary, lines.slice(0, LISTED).join('\n')].join('\n\n')}`)
  save(join(RESULTS, 'soak.md'), `${[...summary, lines.join('\n')].join('\n\n')}\n`)
  save(join(RESULTS, 'soak.svg'), memoryChart(soaked))
}
