import type { GatewayPresence } from '../../telemetry/reports.ts'
import type { DashboardState } from '../live/dashboard-state.ts'
import { byId, type Content, element, name, note, show, table } from './elements.ts'
import { formatNumber, plural } from './format.ts'
import { lasting } from './status.ts'

type Chip = [tone: string, text: string]

const REDIS_CHIPS: Record<DashboardState['redis'], Chip> = {
  none: ['', 'No Redis: counting in memory'],
  available: ['good', 'Redis connected'],
  fallback: ['bad', 'Redis away'],
}

function standing({ id, ready, lastReloadSucceeded, incidents }: GatewayPresence, state: DashboardState): Chip {
  const own = lasting(state).filter(({ gateways }): boolean => gateways.includes(id))
  const tone = own[0]?.severity ?? 'warn'
  if (!ready) return [tone, 'not ready']
  if (!lastReloadSucceeded) return [tone, 'reload failed']
  if (own.length > 0) return [tone, plural(own.length, 'incident')]
  return incidents ? ['good', 'ready'] : ['', 'older release']
}

export function showFleet(state: DashboardState): void {
  const { fleet, redis } = state
  const [own] = fleet.gateways
  const row = (gateway: GatewayPresence): Content[] => {
    const [tone, text] = standing(gateway, state)
    const id = element('small', '', gateway === own ? 'this one' : gateway.id)
    return [
      element(
        'div',
        '',
        name(gateway.host),
        id,
        note(element('span', `tag ${tone}`, text), ` policy ${gateway.policyDigest}`),
      ),
      formatNumber(gateway.servedRps),
      formatNumber(gateway.refusedRps),
    ]
  }
  const chips: Chip[] = [
    REDIS_CHIPS[redis],
    redis !== 'none' && fleet.scope === 'local'
      ? ['warn', 'Other gateways unseen']
      : ['', plural(fleet.gateways.length, 'gateway')],
    [own?.lastReloadSucceeded ? '' : 'warn', `Policy ${own?.policyDigest}`],
  ]
  show(
    byId('chips'),
    ...chips.map(([tone, text]): HTMLElement => element('li', 'chip', element('span', `dot ${tone}`), text)),
  )
  show(byId('fleet-note'), fleet.scope === 'local' ? fleet.note : '')
  show(byId('fleet'), table(['Gateway', 'Served/s', 'Refused/s'], fleet.gateways.map(row)))
}
