import type { RefusedCaller, RefusedReport } from '../../telemetry/reports.ts'
import { button, byId, type Content, element, name, note, show, table } from './elements.ts'
import { formatNumber, formatTime } from './format.ts'
import { hasToken, whyLocked } from './token.ts'

function row({ caller, tier, refused, shadowRefused, causes }: RefusedCaller): Content[] {
  const refusers = causes.map((cause): string => (cause === 'shed' ? 'shedding' : cause)).join(', ')
  return [
    element('div', '', button('link', caller, name(caller)), note(`tier ${tier} · refused by ${refusers}`)),
    formatNumber(refused),
    formatNumber(shadowRefused),
  ]
}

export function showCallers(report: RefusedReport | undefined): void {
  byId<HTMLFieldSetElement>('look-up-controls').disabled = !hasToken()
  if (!hasToken()) {
    show(byId('caller'))
    show(byId('callers'), note(whyLocked('see and look up callers')))
  } else if (report) {
    const { callers, scope, sinceUnixMs } = report
    const span = `${scope === 'fleet' ? 'across the fleet' : 'on this gateway'} since ${formatTime(sinceUnixMs)}`
    show(
      byId('callers'),
      callers.length === 0
        ? note(`Nobody has been refused ${span}.`)
        : table([`Most refused ${span}`, 'Refused', 'Shadow'], callers.map(row)),
    )
  }
}
