import type { Incident } from '../../telemetry/reports.ts'

/** Among findings of one severity, causes come before their effects. */
const KINDS = [
  'no-gateway',
  'no-replica',
  'failing',
  'hanging',
  'gateway-full',
  'redis-away',
  'overload',
  'shadow',
  'gateway-silent',
  'replica-down',
  'endpoint-failing',
  'reload-failed',
  'key-list-stale',
  'redis-lost',
  'access-log-dropped',
  'not-ready',
  'mostly-refused',
  'policies-differ',
] as const

/** Something that is wrong now. Its text holds only numbers, hosts and the policy's names, so anyone may read it. */
export interface Finding
  extends Pick<Incident, 'severity' | 'upstream' | 'replicas' | 'title' | 'detail' | 'requests'> {
  readonly kind: (typeof KINDS)[number]
}

type Ranked = Pick<Incident, 'severity' | 'kind' | 'requests'>

/** A kind that only a later release knows comes first within its severity. */
export function worstFirst(a: Ranked, b: Ranked): number {
  const rank = ({ kind }: Ranked): number => (KINDS as readonly string[]).indexOf(kind)
  const bySeverity = Number(b.severity === 'bad') - Number(a.severity === 'bad')
  return bySeverity || rank(a) - rank(b) || (b.requests ?? 0) - (a.requests ?? 0)
}

export function isSameTrouble(a: Pick<Incident, 'kind' | 'upstream'>, b: Pick<Incident, 'kind' | 'upstream'>): boolean {
  return a.kind === b.kind && a.upstream === b.upstream
}

export function listed(items: readonly string[], most = Infinity): string {
  const rest = items.length > most ? [`${items.length - most} more`] : []
  return new Intl.ListFormat('en-GB').format([...items.slice(0, most), ...rest])
}
