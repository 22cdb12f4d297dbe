import { type Command, Option } from 'commander'
import { stringify } from 'csv-stringify/sync'
import { printable } from '../../printable.ts'
import { sumUsage, type UsageOptions, type UsageReport } from '../tools/usage.ts'
import { type Row, tableLines } from './operator-text.ts'
import { printReport } from './report.ts'

interface Options extends UsageOptions {
  readonly format: 'text' | 'csv' | 'json'
}

/** A spreadsheet that divides cells at `;` or at a space would otherwise find a formula inside an id. */
const NEEDS_QUOTES = /[^\w:.@-]/

const number = (count: number): string => count.toLocaleString('en', { maximumFractionDigits: 6 })

export function registerUsage(program: Command): void {
  program
    .command('usage')
    .description("sum requests and their settled cost from Spillway's access logs, for billing")
    .argument('<logs...>', 'plain or gzip; - for standard input')
    .addOption(new Option('--by <account>', 'whom to sum for').choices(['caller', 'org']).default('caller'))
    .option('--limit <name>', "sum what this limit or tier charged, in place of each request's cost")
    .addOption(new Option('--format <format>', 'what to print').choices(['text', 'csv', 'json']).default('text'))
    .addOption(new Option('--json', 'the same as --format json').implies({ format: 'json' }))
    .action(async (logs: string[], options: Options): Promise<void> => {
      const { by, format } = options
      const report = await sumUsage(logs, options)
      if (format === 'csv') console.log(csvOf(report, by))
      else printReport(report, format === 'json', (): string[] => usageLines(report, by))
      if (format !== 'text') for (const warning of warningsOf(report)) console.error(printable(warning))
    })
}

function csvOf({ accounts }: UsageReport, by: string): string {
  const rows = accounts.map(({ id, requests, refused, cost }): Row => [id && printable(id), requests, refused, cost])
  const columns = [by, 'requests', 'refused', 'cost']
  return stringify(rows, { header: true, columns, escape_formulas: true, quoted_match: NEEDS_QUOTES, eof: false })
}

function usageLines(report: UsageReport, by: string): string[] {
  const { requests, from, to, accounts } = report
  const rows = accounts.map(({ id, requests, refused, cost }): Row => [id, requests, refused, number(cost)])
  return [
    `Requests: ${number(requests)}, from ${from.slice(0, 19)}Z to ${to.slice(0, 19)}Z.`,
    ...warningsOf(report),
    '',
    ...tableLines([by.toUpperCase(), 'REQUESTS', 'REFUSED', 'COST'], rows),
  ]
}

function warningsOf({ dropped, unreadable, firstUnreadable }: UsageReport): string[] {
  const warnings: string[] = []
  if (dropped > 0) {
    warnings.push(`Dropped requests: ${number(dropped)}. The gateway could not log them, so these sums are too low.`)
  }
  if (unreadable > 0) warnings.push(`Unreadable lines: ${number(unreadable)}, first at ${firstUnreadable}.`)
  return warnings
}
