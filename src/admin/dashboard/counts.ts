import type { ClassSample, Counts } from '../live/dashboard-state.ts'
import type { Fate } from '../live/fates.ts'

/** What can go wrong with a request, as the cards and the charts name it. */
export const FAILURES: readonly { readonly label: string; readonly color: string; readonly fates: readonly Fate[] }[] =
  [
    { label: '5xx', color: 'bad', fates: ['upstream_error'] },
    { label: 'unreachable', color: 'text', fates: ['unreachable'] },
    { label: 'timed out', color: 'warn', fates: ['timeout'] },
    { label: 'abandoned', color: 'other', fates: ['abandoned'] },
    { label: 'Redis away', color: 'muted', fates: ['store_unavailable'] },
  ]

export function sum(values: readonly number[]): number {
  return values.reduce((total, value): number => total + value, 0)
}

export function count(classes: readonly ClassSample[], names: readonly (keyof Counts)[]): number {
  return sum(classes.flatMap(({ counts }): number[] => names.map((name): number => counts[name] ?? 0)))
}
