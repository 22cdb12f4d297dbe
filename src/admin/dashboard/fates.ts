import type { ClassSample, Counts, Fate } from '../live/dashboard-state.ts'

/** What can go wrong with a request, as the cards and the charts name it. */
export const FAILURES: readonly { readonly label: string; readonly color: string; readonly fates: readonly Fate[] }[] =
  [
    { label: '5xx', color: 'bad', fates: ['upstream_error'] },
    { label: 'unreachable', color: 'text', fates: ['unreachable'] },
    { label: 'timed out', color: 'warn', fates: ['timeout'] },
    { label: 'abandoned', color: 'other', fates: ['abandoned'] },
    { label: 'Redis away', color: 'muted', fates: ['store_unavailable'] },
  ]

export const SHED: readonly Fate[] = ['shed_upstream', 'shed_gateway', 'shed_cap']

export const OFFERED: readonly Fate[] = [
  'served',
  'over_quota',
  'denied',
  ...SHED,
  ...FAILURES.flatMap(({ fates }): readonly Fate[] => fates),
]

export function sum(values: readonly number[]): number {
  return values.reduce((total, value): number => total + value, 0)
}

export function count(classes: readonly ClassSample[], names: readonly (keyof Counts)[]): number {
  return sum(classes.flatMap(({ counts }): number[] => names.map((name): number => counts[name] ?? 0)))
}
