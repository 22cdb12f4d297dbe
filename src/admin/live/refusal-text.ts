// The browser loads this file too, so it imports only types.
import type { RefusalGroup } from '../../telemetry/reports.ts'

const REASONS: Record<string, string> = {
  quota: 'over quota',
  denied: 'denied',
  store: 'Redis away',
  upstream: 'shed: upstream full',
  gateway: 'shed: gateway full',
  cap: 'shed: at its cap',
}

export function whyRefused({ reason, limits, shadow }: RefusalGroup): string {
  return `${REASONS[reason] ?? reason}${limits.length > 0 ? `: ${limits.join(', ')}` : ''}${shadow ? ' (shadow)' : ''}`
}
