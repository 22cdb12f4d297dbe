import { oneLine } from '../tools/file-error.ts'
import type { Changes, Gap, LimitOutcome, Ranking, ReplayReport } from '../tools/replay/report.ts'
import { type Row, tableLines } from './operator-text.ts'

/** A policy made from OpenAPI can have hundreds of endpoints that one log never meets. */
const MAX_ALIKE = 10

const number = (count: number): string => count.toLocaleString('en')
const counted = (count: number, noun: string): string => `${number(count)} ${noun}${count === 1 ? '' : 's'}`
const labelOf = ({ name, shadow }: LimitOutcome): string => (shadow ? `${name} (shadow)` : name)

function share(count: number, total: number): string {
  if (count === 0) return '0%'
  return count < total / 1000 ? '<0.1%' : `${((100 * count) / total).toFixed(1)}%`
}

export function replayLines(report: ReplayReport, olderPath: string | undefined): string[] {
  const sections = [
    logLines(report),
    totalLines(report),
    limitLines(report.limits),
    report.callers.count === 0 ? [] : rankingLines('Most refused, of', report.callers),
    ...(report.against ? changeSections(report, report.against, olderPath) : []),
    gapLines(report.unexercised),
    ['Shedding is not replayed: it depends on how the upstream copes.'],
  ]
  return sections.flatMap((lines): string[] => (lines.length === 0 ? [] : ['', ...lines])).slice(1)
}

function logLines({ log }: ReplayReport): string[] {
  const lines = [`${counted(log.requests, 'request')} from ${log.from.slice(0, 19)}Z to ${log.to.slice(0, 19)}Z.`]
  if (log.outOfOrder > 0) lines.push(`Put ${counted(log.outOfOrder, 'line')} back in time order.`)
  if (log.withoutZone > 0) {
    lines.push(`Took ${counted(log.withoutZone, 'time')} with no zone for UTC. --time-zone names another.`)
  }
  if (log.unreadable === 0) return lines
  return [
    ...lines,
    `Skipped ${counted(log.unreadable, 'unreadable line')}${log.unreadable > log.firstUnreadable.length ? ', first' : ''}:`,
    ...log.firstUnreadable.map(
      ({ file, line, reason }): string => `  ${file ? `${oneLine(file)}, ` : ''}line ${line}: ${reason}`,
    ),
  ]
}

function totalLines({ log, ...report }: ReplayReport): string[] {
  const totals: [string, number][] = [
    ['admitted', report.admitted],
    ['  but refused in shadow', report.shadowRefused],
    ['  after a delay', report.delayed],
    ['refused', report.refused],
    ['malformed (400)', report.malformed],
    ['matching no endpoint', report.unmatched],
  ]
  return tableLines(
    ['OUTCOME', 'REQUESTS', 'SHARE'],
    totals
      .filter(([name, count]): boolean => count > 0 || name === 'refused')
      .map(([name, count]): Row => [name, count, share(count, log.requests)]),
  )
}

function limitLines(limits: readonly LimitOutcome[]): string[] {
  if (limits.length === 0) return ['The policy has no limits.']
  return tableLines(
    ['LIMIT', 'LINE', 'REQUESTS', 'REFUSED', 'SHARE'],
    limits
      .toSorted((a, b): number => b.refused - a.refused)
      .map((limit): Row => {
        const { line, requests, refused } = limit
        return [labelOf(limit), line?.toString(), requests, refused, share(refused, requests)]
      }),
  )
}

function rankingLines(title: string, { count, exact, top }: Ranking): string[] {
  const hasShadow = top.some(({ shadowRefused }): boolean => shadowRefused > 0)
  const rows = top.map(({ caller, tier, refused, shadowRefused, exact, limits }): Row => {
    const counts = hasShadow ? [refused, shadowRefused] : [refused]
    return [caller, tier, ...counts.map((each): string => `${number(each)}${exact ? '' : '+'}`), limits.join(', ')]
  })
  return [
    `${title} ${exact ? '' : 'at least '}${counted(count, 'caller')}:`,
    ...tableLines(['CALLER', 'TIER', 'REFUSED', ...(hasShadow ? ['IN SHADOW'] : []), 'BY'], rows),
  ]
}

function changeSections(report: ReplayReport, changes: Changes, olderPath: string | undefined): string[][] {
  const { before, newlyRefused, noLongerRefused, reclassified } = changes
  const refusedBy = (limits: readonly LimitOutcome[], label: string): number | undefined =>
    limits.find((limit): boolean => labelOf(limit) === label)?.refused
  const limitRows = [...new Set([...report.limits, ...before.limits].map(labelOf))]
    .map((label): Row => [`  by ${label}`, refusedBy(before.limits, label), refusedBy(report.limits, label)])
    .filter(([, earlier, now]): boolean => (earlier ?? 0) !== (now ?? 0))
  const totals = tableLines(
    ['', 'BEFORE', 'NOW'],
    [
      ['refused', before.refused, report.refused],
      ['refused in shadow', before.shadowRefused, report.shadowRefused],
      ...limitRows,
    ],
  )
  const ranked = (what: string, { requests, callers }: Changes['newlyRefused']): string[] =>
    requests === 0 ? [`0 requests ${what}.`] : rankingLines(`${counted(requests, 'request')} ${what}, from`, callers)
  const moved = reclassified.map(({ endpoint, before, after, requests }): Row => [endpoint, before, after, requests])
  return [
    [`Against ${olderPath}:`, ...totals],
    ranked('newly refused', newlyRefused),
    ranked('no longer refused', noLongerRefused),
    moved.length === 0 ? [] : tableLines(['RECLASSIFIED', 'BEFORE', 'NOW', 'REQUESTS'], moved),
  ]
}

function gapLines(gaps: readonly Gap[]): string[] {
  if (gaps.length === 0) return []
  const alike = new Map<string, number>()
  const shown = gaps.filter(({ reason }): boolean => {
    alike.set(reason, (alike.get(reason) ?? 0) + 1)
    return (alike.get(reason) ?? 0) <= MAX_ALIKE
  })
  const rows = shown.map(({ rule, line, reason }): Row => [rule, line?.toString(), reason])
  return [
    'What this log could not exercise:',
    ...tableLines(['RULE', 'LINE', 'WHY'], rows),
    ...(gaps.length > shown.length ? [`and ${number(gaps.length - shown.length)} more, which --json lists`] : []),
  ]
}
