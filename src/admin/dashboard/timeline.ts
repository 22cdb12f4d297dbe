import type { DashboardState, FleetIncident, Milestone } from '../live/dashboard-state.ts'
import { byId, element, note, show } from './elements.ts'
import { formatDuration, formatMoment } from './format.ts'
import { where } from './status.ts'

interface Entry extends Milestone {
  readonly tone: string
  readonly more: string
}

function entryOf(incident: FleetIncident, state: DashboardState): Entry | [] {
  const { sinceUnixMs, untilUnixMs, title, severity, detail, peakTitle } = incident
  if (sinceUnixMs === undefined) return []
  // A loss has no duration. The incident only lasts so that it is seen.
  if (incident.kind === 'redis-lost') return { unixMs: sinceUnixMs, text: title, tone: severity, more: '' }
  const span =
    untilUnixMs === undefined
      ? 'Ongoing'
      : `Ended at ${formatMoment(untilUnixMs, state.unixMs)}, after ${formatDuration(untilUnixMs - sinceUnixMs)}`
  // The top of the page has the detail of one that lasts.
  const past = untilUnixMs ? detail && `At the time: ${detail}` : peakTitle && `At its worst: ${peakTitle}.`
  const more = `${[span, where(incident, state)].filter(Boolean).join(', ')}. ${past ?? ''}`
  return { unixMs: sinceUnixMs, text: title, tone: severity, more }
}

export function showTimeline(state: DashboardState): void {
  const entries = [
    ...state.milestones.map((milestone): Entry => ({ ...milestone, tone: '', more: '' })),
    ...state.incidents.flatMap((incident): Entry | [] => entryOf(incident, state)),
  ]
  const item = ({ unixMs, text, tone, more }: Entry): HTMLElement =>
    element(
      'li',
      '',
      element('time', '', formatMoment(unixMs, state.unixMs)),
      element('span', `dot ${tone}`),
      element('div', '', element(tone ? 'b' : 'span', '', text), note(more)),
    )
  show(
    byId('timeline'),
    ...entries
      .sort((a, b): number => a.unixMs - b.unixMs)
      .reverse()
      .map(item),
  )
  show(byId('timeline-note'), `times are in ${Intl.DateTimeFormat().resolvedOptions().timeZone}`)
}
