import type {
  BottleneckReport,
  ChangeReport,
  ReplicaReport,
  RouteReport,
  SheddingReport,
  UpstreamReport,
} from '../../telemetry/reports.ts'
import type { DashboardState } from '../live/dashboard-state.ts'
import { button, byId, element, name, note, show } from './elements.ts'
import { formatMoment, formatNumber, plural } from './format.ts'
import { lasting } from './status.ts'
import { hasToken, whyLocked } from './token.ts'

const SHOWN_ROUTES = 5
/** An upstream may have a thousand. */
const MAX_ROUTES = 50

const TONES: Record<string, string> = {
  warming: 'warn',
  ejected: 'bad',
  open: 'good',
  limited: 'warn',
  stalled: 'bad',
}
/** A replica is judged against its siblings, so one of an upstream that hangs as a whole is still `healthy`. */
const WORDS: Record<string, string> = { healthy: 'in use', ejected: 'down' }
const SEVERITIES = ['bad', 'warn', 'good']

function toneOf(upstream: string, state: DashboardState): string {
  return lasting(state).find((incident): boolean => incident.upstream === upstream)?.severity ?? 'good'
}

function heading(title: Node | string, state: string): HTMLElement {
  return element(
    'p',
    'row',
    element('span', '', title),
    element('span', `tag ${TONES[state] ?? ''}`, WORDS[state] ?? state),
  )
}

function why({ unixMs, explanation }: ChangeReport, nowUnixMs: number): string {
  return `${formatMoment(unixMs, nowUnixMs)} ${explanation}.`
}

function replicaItem(
  { url, state, inFlight, slowness }: ReplicaReport,
  { changes }: UpstreamReport,
  nowUnixMs: number,
): HTMLElement {
  const change = changes.findLast((each): boolean => each.kind === 'replica' && each.replica === url)
  const slow = slowness !== null && slowness >= 1.5 ? ` · ${formatNumber(slowness)}× as slow as the best` : ''
  return element(
    'li',
    '',
    heading(element('span', '', name(url), element('small', '', `${inFlight} in flight${slow}`)), state),
    ...(change && state !== 'healthy' ? [note(why(change, nowUnixMs))] : []),
  )
}

function routeItem({ route, priority, unloadedMs }: RouteReport): HTMLElement {
  const facts = unloadedMs === null ? priority : `${priority}, ${formatNumber(unloadedMs)} ms`
  return element(
    'li',
    `row ${priority}`,
    element('span', '', element('span', 'swatch'), name(route)),
    element('small', '', facts),
  )
}

function more(summary: string, items: HTMLElement[]): HTMLElement[] {
  return items.length > 0 ? [element('details', '', element('summary', '', summary), element('ul', '', ...items))] : []
}

function bottleneckItem(
  { id, state, limit, inFlight, queued, shedding }: BottleneckReport,
  { upstream, changes }: UpstreamReport,
  routes: readonly RouteReport[],
  dashboard: DashboardState,
): HTMLElement {
  // A bottleneck stands ready to shed a class for some time after it last had to.
  const isShedding = lasting(dashboard).some((each): boolean => each.kind === 'overload' && each.upstream === upstream)
  const own = changes.filter((each): boolean => each.kind === 'bottleneck' && each.bottleneck === id).reverse()
  const [latest, ...earlier] = own.map((change): HTMLElement => {
    const to =
      change.kind === 'bottleneck' && change.state !== 'open' && change.limit
        ? `, limit ${formatNumber(change.limit)}`
        : ''
    return element(
      'li',
      'note',
      `${formatMoment(change.unixMs, dashboard.unixMs)} ${change.state}${to}: ${change.explanation}.`,
    )
  })
  const facts = [
    ...(limit === null || state === 'open' ? [] : [`limit ${limit}`]),
    `${inFlight} in flight`,
    ...(queued > 0 ? [`${queued} queued`] : []),
    ...(isShedding && shedding.length > 0 && inFlight > 0 ? [`shedding ${shedding.join(', ')}`] : []),
  ]
  const items = routes.slice(0, MAX_ROUTES).map(routeItem)
  const rest = items.splice(SHOWN_ROUTES)
  return element(
    'li',
    'bottleneck',
    heading(element('b', '', `Bottleneck ${id}`), state),
    element('p', '', facts.join(' · ')),
    element(
      'div',
      'routes',
      element('ul', '', ...items),
      ...more(
        routes.length > MAX_ROUTES
          ? `The next ${rest.length} of ${routes.length} routes`
          : plural(rest.length, 'more route'),
        rest,
      ),
    ),
    element(
      'div',
      '',
      ...(latest ? [element('ul', '', latest)] : []),
      ...more(plural(earlier.length, 'earlier change'), earlier),
    ),
  )
}

function card(report: UpstreamReport, state: DashboardState, learned: SheddingReport | undefined): HTMLElement {
  const { upstream, replicas, bottlenecks } = report
  const withRoutes = learned?.upstreams.find((each): boolean => each.upstream === upstream)?.bottlenecks
  const routesOf = ({ id }: BottleneckReport): readonly RouteReport[] =>
    withRoutes?.find((each): boolean => each.id === id)?.routes ?? []
  const inUse = replicas.filter((replica): boolean => replica.state !== 'ejected').length
  const tone = toneOf(upstream, state)
  const facts =
    upstream === '(self)' ? "this service's own routes" : `${inUse} of ${plural(replicas.length, 'replica')} in use`
  const details = element(
    'details',
    'panel upstream',
    element(
      'summary',
      '',
      element('span', `dot ${tone}`),
      element('b', '', name(upstream)),
      element('small', '', facts),
    ),
    element('ul', 'replicas', ...replicas.map((each): HTMLElement => replicaItem(each, report, state.unixMs))),
    element('ul', '', ...bottlenecks.map((each): HTMLElement => bottleneckItem(each, report, routesOf(each), state))),
  )
  // The reader may fold a card. The id makes it a new one, and so open, when its upstream gets into trouble.
  const isWell = tone === 'good'
  return Object.assign(details, {
    id: `${isWell ? 'well' : 'troubled'}:${upstream}`,
    open: !isWell || state.upstreams.length <= 3,
  })
}

/** `learned` has the routes, which need the token. */
export function showUpstreams(state: DashboardState, learned: SheddingReport | undefined): void {
  const rank = ({ upstream }: UpstreamReport): number => SEVERITIES.indexOf(toneOf(upstream, state))
  const sorted = state.upstreams.toSorted((a, b): number => rank(a) - rank(b))
  show(byId('upstreams'), ...sorted.map((report): HTMLElement => card(report, state, learned)))
  show(byId('routes-locked'), hasToken() ? '' : whyLocked("see each bottleneck's routes"))
}

export function showPicker(state: DashboardState): void {
  const tab = ({ upstream }: UpstreamReport): HTMLElement =>
    Object.assign(button('', upstream, element('span', `dot ${toneOf(upstream, state)}`), name(upstream)), {
      ariaPressed: String(upstream === state.upstream),
    })
  show(byId('picker'), ...(state.upstreams.length > 1 ? state.upstreams.map(tab) : []))
}
