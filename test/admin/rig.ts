import { onTestFinished } from 'vitest'
import { Admin } from '../../src/admin/admin.ts'
import { Classifier } from '../../src/engine/classify/classify.ts'
import { parsePolicy } from '../../src/policy/load.ts'
import { MemoryStore } from '../../src/quota/memory-store.ts'
import { REASONS } from '../../src/shedding/status.ts'
import { VirtualClock } from '../../src/virtual-clock.ts'

export const TOKEN = 'operator-token'
export const NOON = Date.UTC(2030, 0, 1, 12)

export const POLICY = `
upstream: http://shop.invalid
callers:
  - header: { name: user, from: [127.0.0.1], id: x-user }
defaultTier: free
tiers:
  anonymous: { rate: 60/h }
  free: { rate: 100/h }
endpoints:
  - { match: POST /checkout, priority: critical }
  - { match: GET /search, cost: 20 }
  - { match: /reports/**, priority: bulk }
limits:
  trial: { rate: 1000/h, shadow: true }
`

export const overQuota = (...limits) => ({ kind: 'refusal', reason: 'quota', limits, retryAfterSeconds: 7 })
export const shed = (reason = 'upstream') => ({ kind: 'refusal', reason, limits: [], retryAfterSeconds: 2 })

// The admin port treats all reasons alike, so any two will do.
export const [REASON, OTHER_REASON] = Object.keys(REASONS)

const building = (usual) => (changes) => ({ ...usual, ...changes })
const event = { unixMs: NOON, upstream: 'default', reason: REASON }
export const route = building({ route: 'GET /users/*', priority: 'interactive', unloadedMs: 20, inFlight: 0 })
export const bottleneck = building({ id: 1, state: 'open', limit: 8, inFlight: 0, queued: 0, shedding: [], routes: [] })
export const replica = building({ url: 'http://a.invalid', state: 'healthy', inFlight: 0, slowness: 1 })
export const bottleneckEvent = building({ ...event, kind: 'bottleneck', id: 1, state: 'limited', limit: 24 })
export const replicaEvent = building({ ...event, kind: 'replica', url: 'http://b.invalid', state: 'ejected' })

export async function askApi(adminUrl, path, init = {}) {
  const headers = { authorization: `Bearer ${TOKEN}`, ...init.headers }
  const response = await fetch(`${adminUrl}/api/${path}`, { ...init, headers })
  return { status: response.status, headers: response.headers, body: await response.json() }
}

/** Each series of /metrics, with its value. */
export async function scrape(adminUrl) {
  const lines = (await (await fetch(`${adminUrl}/metrics`)).text()).split('\n')
  const series = lines.filter((line) => line.startsWith('spillway_')).map((line) => /^(.*) (\S+)$/.exec(line))
  return new Map(series.map(([, name, value]) => [name, Number(value.replace('Inf', 'Infinity'))]))
}

/** An admin port on a virtual clock. The test plays the gateway, by calling the observer and setting `state`. */
export async function startAdmin(options = {}) {
  const clock = new VirtualClock(NOON)
  const lines = []
  const writeAt = (level) => (fields, message) => lines.push({ level, message, ...fields })
  const log = { info: writeAt('info'), warn: writeAt('warn'), error: writeAt('error') }
  const state = {
    unreadyReason: undefined,
    quotas: new MemoryStore(clock),
    load: {},
    shedding: {},
    routeReads: 0,
    link: options.link,
  }
  const usePolicy = (text) => {
    state.policy = parsePolicy(text, 'policy.yaml', {})
    state.classifier = new Classifier(state.policy, { clock, log })
  }
  usePolicy(options.policy ?? POLICY)

  const idle = { limit: Infinity, share: Infinity, inFlight: 0, queued: 0, gateways: 1, unloadedMs: new Map() }
  const upstreams = () => [...state.policy.upstreams.values()]
  const view = {
    policy: () => state.policy,
    unreadyReason: () => state.unreadyReason,
    quotas: () => state.quotas,
    redis: () => state.link,
    loads: () => upstreams().map(({ name }) => ({ upstream: name, ...idle, ...state.load })),
    quotaWaiting: () => 0,
    heldBodyBytes: () => 0,
    streams: () => new Map(),
    shedding(includeRoutes) {
      if (includeRoutes) state.routeReads++
      return upstreams().map(({ name, urls }) => {
        const { bottlenecks = [bottleneck()], replicas = [replica({ url: urls[0] })], events = [] } = state.shedding
        const shown = bottlenecks.map((each) => (includeRoutes ? each : { ...each, routes: [] }))
        return { upstream: name, bottlenecks: shown, replicas, events }
      })
    },
  }
  const admin = new Admin(view, { clock, log, token: 'token' in options ? options.token : TOKEN })
  const url = await admin.listen({ host: '127.0.0.1', port: 0 })
  onTestFinished(() => admin.close())

  const request = (line, user, peer = '127.0.0.1') => {
    const [method, target] = line.split(' ')
    return state.classifier.classify({ method, target, headers: user ? { 'x-user': user } : {}, peer })
  }
  return {
    url,
    clock,
    lines,
    state,
    usePolicy,
    request,
    observer: admin.observer,
    close: () => admin.close(),
    api: (path, init) => askApi(url, path, init),
    refuse(user, times = 1, refusal = overQuota('free')) {
      for (let each = 0; each < times; each++)
        admin.observer.refused(request('GET /search', user), refusal, `id-${each}`)
    },
  }
}
