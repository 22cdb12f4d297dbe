import type { PolicyReport, RefusedReport, SheddingReport } from '../../telemetry/reports.ts'
import type { DashboardState } from '../live/dashboard-state.ts'
import { showCallers } from './callers.ts'
import { drawCharts } from './charts.ts'
import { showClasses } from './classes.ts'
import { showDemo } from './demo.ts'
import { byId, onPress, show } from './elements.ts'
import { showFleet } from './fleet.ts'
import { watchLookUps } from './look-up.ts'
import { showStale, showStatus } from './status.ts'
import { showTimeline } from './timeline.ts'
import { callApi, hasToken, showTokenForm, watchToken } from './token.ts'
import { showPicker, showUpstreams } from './upstreams.ts'

const POLL_MS = 1000
const HISTORY_MS = 5 * 60_000

/** `atUnixMs` is by the browser's clock, which may differ from the gateway's. */
let shown: { readonly state: DashboardState; readonly askedAtMs: number; readonly atUnixMs: number } | undefined
/** What needs the token. */
let unlocked: { callers?: RefusedReport; shedding?: SheddingReport; policy?: PolicyReport } = {}
let picked: string | undefined
let isUnlocking = false
let isStale = false
let turn = 0
let timer: number | undefined

/** Asks only for the samples that the page lacks. */
async function fetchState(): Promise<DashboardState> {
  const old = shown?.state
  const upstream = picked ?? old?.upstream ?? ''
  const afterUnixMs = (old?.upstream === upstream ? old.samples.at(-1)?.unixMs : undefined) ?? 0
  const query = new URLSearchParams({
    upstream,
    picked: String(picked !== undefined),
    afterUnixMs: String(afterUnixMs),
  })
  const response = await fetch(`dashboard/state?${query}`, { signal: AbortSignal.timeout(3000) })
  if (!response.ok) throw new Error(response.statusText)
  const state: DashboardState = await response.json()
  const samples = [...(afterUnixMs > 0 && state.upstream === upstream ? (old?.samples ?? []) : []), ...state.samples]
  return { ...state, samples: samples.filter(({ unixMs }): boolean => unixMs > state.unixMs - HISTORY_MS) }
}

async function fetchUnlocked({ fleet }: DashboardState): Promise<typeof unlocked> {
  const ask = <Answer>(path: string): Promise<Answer | undefined> =>
    callApi<Answer>(path).catch((): undefined => undefined)
  const [callers, shedding, policy] = await Promise.all([
    ask<RefusedReport>('callers?top=8'),
    ask<SheddingReport>('shedding'),
    fleet.gateways[0]?.lastReloadSucceeded ? undefined : ask<PolicyReport>('policy'),
  ])
  return { callers, shedding, policy }
}

/** The parts that differ with the token. */
function showGuarded(): void {
  if (!shown || isStale) return
  const { state, askedAtMs } = shown
  showTokenForm({ apiEnabled: state.apiEnabled, isDemo: state.demo !== null })
  const { callers, shedding, policy } = hasToken() ? unlocked : ({} as typeof unlocked)
  showStatus(state, policy)
  showUpstreams(state, shedding)
  showCallers(callers)
  showDemo(state.demo, askedAtMs)
}

/** The list of callers waits for Redis. The rest of the page must not, so nothing awaits this. */
async function unlock(state: DashboardState): Promise<void> {
  isUnlocking = true
  unlocked = await fetchUnlocked(state)
  isUnlocking = false
  showGuarded()
}

async function refresh(): Promise<void> {
  clearTimeout(timer)
  const ownTurn = ++turn
  const askedAtMs = performance.now()
  const state = await fetchState().catch((): undefined => undefined)
  if (ownTurn !== turn) return
  timer = setTimeout(refresh, POLL_MS)
  isStale = !state
  document.body.classList.toggle('stale', isStale)
  if (!state) {
    const ageMs = Date.now() - (shown?.atUnixMs ?? 0)
    showStale(shown?.state, ageMs)
    show(byId('chips'))
    if (shown) drawCharts(shown.state, shown.state.unixMs + ageMs)
    return
  }
  shown = { state, askedAtMs, atUnixMs: Date.now() }
  showGuarded()
  showPicker(state)
  showClasses(state)
  showTimeline(state)
  showFleet(state)
  drawCharts(state, state.unixMs)
  if (hasToken() && !isUnlocking) void unlock(state)
}

watchToken(refresh)
watchLookUps()
onPress(byId('picker'), (upstream): void => {
  picked = upstream
  void refresh()
})
// A browser slows the timers of a hidden tab, and a locked phone stops them.
document.addEventListener('visibilitychange', refresh)
await refresh()
