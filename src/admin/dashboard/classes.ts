import type { ClassSample, Counts, DashboardState } from '../live/dashboard-state.ts'
import { OFFERED, SHED } from '../live/fates.ts'
import { count, FAILURES, sum } from './counts.ts'
import { bar, byId, element, note, show } from './elements.ts'
import { formatNumber } from './format.ts'

/** The cards average this many seconds, so that they can be read. */
const AVERAGED_SAMPLES = 3

const LOSSES: readonly { readonly label: string; readonly fates: readonly (keyof Counts)[] }[] = [
  { label: 'shed', fates: SHED },
  ...FAILURES,
  { label: 'over quota', fates: ['over_quota'] },
  { label: 'denied', fates: ['denied'] },
  { label: 'would be shed', fates: ['shadowShed'] },
]

function card(priority: string, samples: readonly ClassSample[], seconds: number): HTMLElement {
  const rps = (names: readonly (keyof Counts)[]): string => formatNumber(count(samples, names) / seconds)
  const offered = count(samples, OFFERED)
  // Rounded down, so that 100% means that nothing was lost.
  const percent = offered > 0 ? Math.floor((100 * count(samples, ['served'])) / offered) : undefined
  const losses = LOSSES.filter(({ fates }): boolean => count(samples, fates) > 0)
  return element(
    'article',
    `panel ${priority}`,
    element('h3', '', element('span', 'swatch'), priority),
    element(
      'p',
      '',
      element('strong', '', percent === undefined ? '–' : `${percent}%`),
      element('small', '', 'served'),
    ),
    bar(percent ?? 0, 100),
    note(offered > 0 ? `${rps(['served'])} of ${rps(OFFERED)} a second` : 'No requests'),
    note(losses.map(({ label, fates }): string => `${label}: ${rps(fates)}`).join(' · ')),
  )
}

export function showClasses({ priorities, samples }: DashboardState): void {
  const recent = samples.slice(-AVERAGED_SAMPLES)
  const seconds = sum(recent.map((sample): number => sample.seconds))
  const ofRank = (rank: number): ClassSample[] => recent.flatMap(({ classes }): ClassSample | [] => classes[rank] ?? [])
  show(byId('classes'), ...priorities.map((priority, rank): HTMLElement => card(priority, ofRank(rank), seconds)))
}
