import type { PolicyReport } from '../../telemetry/reports.ts'
import type { DashboardState, FleetIncident } from '../live/dashboard-state.ts'
import { byId, type Content, element, note, show } from './elements.ts'
import { formatDuration, formatMoment, plural } from './format.ts'
import { hasToken, whyLocked } from './token.ts'

const NAMED_GATEWAYS = 3
const UNFOLDED = 4

export function lasting({ incidents }: DashboardState): FleetIncident[] {
  return incidents.filter(({ untilUnixMs }): boolean => untilUnixMs === undefined)
}

/** Empty when there is only one gateway that it could be on. */
export function where({ gateways: ids }: FleetIncident, { fleet: { gateways } }: DashboardState): string {
  if (gateways.length === 1 || ids.length === 0) return ''
  if (ids.length === gateways.length) return ids.length === 2 ? 'on both gateways' : `on all ${ids.length} gateways`
  if (ids.length > NAMED_GATEWAYS) return `on ${ids.length} of ${gateways.length} gateways`
  const names = gateways.flatMap(({ id, host }, index): string | [] =>
    ids.includes(id) ? `${host} (${index === 0 ? 'this one' : id})` : [],
  )
  return `on ${names.join(', ')}`
}

function policyErrors(incident: FleetIncident, state: DashboardState, policy: PolicyReport | undefined): HTMLElement[] {
  if (incident.kind !== 'reload-failed') return []
  if (!incident.gateways.includes(state.fleet.gateways[0]?.id ?? '')) {
    return [note("That gateway's own dashboard and log have the error.")]
  }
  if (!hasToken()) return [note(whyLocked('read the error'))]
  return policy?.errors.length ? [element('pre', '', policy.errors.join('\n'))] : []
}

function heading(title: string, isFirst: boolean): HTMLElement {
  return Object.assign(element('h2', '', title), isFirst ? { id: 'verdict', role: 'status' } : {})
}

function banner(tone: string, title: string, ...rest: Content[]): void {
  show(byId('status'), element('article', tone, heading(title, true), ...rest))
  document.title = tone === 'bad' || tone === 'warn' ? `${title} · Spillway` : 'Spillway'
}

function showCalm(state: DashboardState): void {
  const { incidents, hasTraffic, fleet, unixMs } = state
  const [last] = incidents
  const past = last?.untilUnixMs ? ` The last incident ended ${formatDuration(unixMs - last.untilUnixMs)} ago.` : ''
  const hasAnyTraffic = hasTraffic || fleet.gateways.some(({ servedRps }): boolean => servedRps > 0)
  const older = fleet.gateways.filter((gateway): boolean => !gateway.incidents).length
  const unseen = older > 0 ? ` That leaves out ${plural(older, 'gateway')} on an older release.` : ''
  const calm = 'Nothing is being shed. Failed and abandoned requests, if any, are too few for a warning.'
  if (hasAnyTraffic) banner('good', 'All is well', element('p', '', `${calm}${unseen}${past}`))
  else banner('', 'No traffic', element('p', '', `No request has come in the last few seconds.${unseen}${past}`))
}

/** What is wrong, where, since when and for whom, the worst first. */
export function showStatus(state: DashboardState, policy: PolicyReport | undefined): void {
  const incidents = lasting(state)
  if (!incidents[0]) {
    showCalm(state)
    return
  }
  const article = (incident: FleetIncident, index: number): HTMLElement => {
    const { severity, title, detail, sinceUnixMs } = incident
    const since =
      sinceUnixMs &&
      `since ${formatMoment(sinceUnixMs, state.unixMs)}, ${formatDuration(state.unixMs - sinceUnixMs)} ago`
    return element(
      'article',
      severity,
      heading(title, index === 0),
      element('p', 'when', [since, where(incident, state)].filter(Boolean).join(' · ')),
      element('p', '', detail ?? ''),
      ...policyErrors(incident, state, policy),
    )
  }
  const shown = incidents.map(article)
  const rest = shown.splice(UNFOLDED)
  if (rest.length > 0) shown.push(element('details', '', element('summary', '', `and ${rest.length} more`), ...rest))
  show(byId('status'), ...shown)
  document.title = `${incidents[0].title} · Spillway`
}

/** `last` is the latest state that the page has, if it has any. */
export function showStale(last: DashboardState | undefined, ageMs: number): void {
  const age = last
    ? `All below is from ${formatMoment(last.unixMs, last.unixMs + ageMs)}, ${formatDuration(ageMs)} ago. `
    : ''
  banner('bad', 'This gateway is not answering', element('p', '', `${age}The page keeps trying.`))
}
