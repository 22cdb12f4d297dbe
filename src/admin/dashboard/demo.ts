import type { DashboardState } from '../live/dashboard-state.ts'
import type { DemoSettings } from '../live/demo-controls.ts'
import { byId, show } from './elements.ts'
import { callApi, hasToken, whyLocked } from './token.ts'

const load = byId<HTMLInputElement>('load')
const workers = byId<HTMLInputElement>('workers')
const breaksReplica = byId<HTMLInputElement>('breaks-replica')
const floodsSearch = byId<HTMLInputElement>('floods-search')
const presets = [...byId('presets').querySelectorAll('button')]
let rpsPerWorker = 0
/** A state that was asked for before this is older than what the sliders show. */
let touchedAtMs = 0
let sending: Promise<unknown> = Promise.resolve()

function capacityRps(): number {
  return Math.round(workers.valueAsNumber * rpsPerWorker)
}

function presetRps(preset: HTMLButtonElement): number {
  const step = Number(load.step)
  return Math.round((Number(preset.value) * capacityRps()) / step) * step
}

function settings(): DemoSettings {
  return {
    loadRps: load.valueAsNumber,
    workers: workers.valueAsNumber,
    breaksReplica: breaksReplica.checked,
    floodsSearch: floodsSearch.checked,
  }
}

function hint(): string {
  if (!hasToken()) return whyLocked('use these controls')
  if (floodsSearch.checked && load.valueAsNumber <= capacityRps())
    return 'Search gets a limit of its own, and the rest of the shop goes on.'
  if (breaksReplica.checked) return 'One replica answers 500. Spillway finds it with no health check.'
  return 'Raise the load or take workers away. Bulk goes first.'
}

function showSettings(): void {
  show(byId('load-text'), `${load.value}/s, ${Math.round((100 * load.valueAsNumber) / capacityRps())}% of capacity`)
  show(byId('workers-text'), `${workers.value}, good for ${capacityRps()}/s`)
  for (const preset of presets) preset.setAttribute('aria-pressed', String(presetRps(preset) === load.valueAsNumber))
}

function send(): void {
  touchedAtMs = Infinity
  showSettings()
  // In order, so that the last setting is the one that stays. The next poll shows what the demo really took.
  const sent: Promise<unknown> = sending
    .then((): Promise<unknown> => callApi('demo', 'PATCH', settings()))
    .catch((): undefined => undefined)
    .then((): void => {
      if (sending === sent) touchedAtMs = performance.now()
    })
  sending = sent
}

for (const slider of [load, workers]) slider.addEventListener('input', send)
for (const preset of presets) {
  preset.addEventListener('click', (): void => {
    load.valueAsNumber = presetRps(preset)
    send()
  })
}
for (const toggle of [breaksReplica, floodsSearch]) {
  toggle.addEventListener('change', (): void => {
    // Both show only beside ordinary traffic, and search stands out only while the rest has room.
    const isHidden = load.valueAsNumber === 0 || (toggle === floodsSearch && load.valueAsNumber > capacityRps())
    if (toggle.checked && isHidden) load.valueAsNumber = presetRps(presets[1] as HTMLButtonElement)
    send()
  })
}

export function showDemo(demo: DashboardState['demo'], askedAtMs: number): void {
  byId('demo').hidden = !demo
  if (!demo) return
  byId<HTMLFieldSetElement>('demo-controls').disabled = !hasToken()
  byId('demo-hint').className = hasToken() ? 'note' : 'error'
  show(byId('demo-hint'), hint())
  if (askedAtMs < touchedAtMs) return
  rpsPerWorker = demo.rpsPerWorker
  load.max = String(demo.max.loadRps)
  workers.max = String(demo.max.workers)
  load.valueAsNumber = demo.settings.loadRps
  workers.valueAsNumber = demo.settings.workers
  breaksReplica.checked = demo.settings.breaksReplica
  floodsSearch.checked = demo.settings.floodsSearch
  showSettings()
}
