import type { CallerReport, RefusalGroup } from '../../telemetry/reports.ts'
import { whyRefused } from '../live/refusal-text.ts'
import { bar, byId, type Content, element, name, note, onPress, show, table } from './elements.ts'
import { formatDuration, formatNumber, formatTime } from './format.ts'
import { callApi } from './token.ts'

const input = byId<HTMLInputElement>('caller-id')
let latest = 0

function counter({ limit, subject }: { limit: string; subject?: string | undefined }): HTMLElement {
  return name(subject ? `${limit} (${subject})` : limit)
}

function balancesOf({ balances }: CallerReport): HTMLElement {
  if (!balances) return note('Balances are unknown while Redis is away.')
  if (balances.length === 0) return note('Every balance of its own is full.')
  return table(
    ['Limit', 'Remaining', 'Full in'],
    balances.map((balance): Content[] => [
      element('div', '', counter(balance), bar(balance.remaining, balance.capacity)),
      `${formatNumber(balance.remaining)} of ${formatNumber(balance.capacity)}`,
      formatDuration(balance.fullInMs),
    ]),
  )
}

function refusalRow(group: RefusalGroup): Content[] {
  const { endpoint, priority, requestId, count, lastUnixMs } = group
  const why = whyRefused(group).replace(/^./, (first): string => first.toUpperCase())
  return [
    element('div', '', why, note(name(endpoint), ` · ${priority} · request `, name(requestId))),
    formatNumber(count),
    formatTime(lastUnixMs),
  ]
}

function refusalsOf({ org, refusals, sinceUnixMs }: CallerReport): HTMLElement[] {
  // Refusals are recorded by caller.
  if (org !== undefined) return []
  const since = `since ${formatTime(sinceUnixMs)}`
  if (refusals.length === 0) return [note(`No refusal on record ${since}.`)]
  return [table([`Refusals ${since}`, 'Count', 'Last'], refusals.map(refusalRow))]
}

function describe(report: CallerReport): HTMLElement[] {
  const { caller, tier, bans, sharedLimits } = report
  const facts = `${tier ? `tier ${tier} · ` : ''}looked up at ${formatTime(Date.now())}`
  return [
    element('h3', '', name(caller), element('small', '', facts)),
    ...(bans ?? []).map(
      (ban): HTMLElement =>
        element('p', 'error', 'Banned by ', counter(ban), ` for ${formatDuration(ban.endsInMs)} more.`),
    ),
    balancesOf(report),
    ...sharedLimits.map(
      ({ limit, per }): HTMLElement =>
        note(`${limit} counts by ${per}. Read it with spillway caller --limit ${limit}.`),
    ),
    ...refusalsOf(report),
    ...(report.scope === 'local' ? [note(report.note)] : []),
  ]
}

async function lookUp(): Promise<void> {
  const turn = ++latest
  const answer = await callApi<CallerReport>(`callers/${encodeURIComponent(input.value.trim())}`).then(
    describe,
    (error: Error): HTMLElement[] => [element('p', 'error', error.message)],
  )
  if (turn !== latest) return
  show(byId('caller'), ...answer)
  byId('caller').scrollIntoView({ block: 'nearest' })
}

/** A look-up reads Redis, so it is made when asked for and not at each refresh. */
export function watchLookUps(): void {
  byId('look-up').addEventListener('submit', (event): void => {
    event.preventDefault()
    void lookUp()
  })
  onPress(byId('callers'), (caller): void => {
    input.value = caller
    void lookUp()
  })
}
