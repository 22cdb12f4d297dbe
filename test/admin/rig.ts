import { onTestFinished } from 'vitest'
import { Admin } from '../../src/admin/admin.ts'
import { Classifier } from '../../src/engine/classify/classify.ts'
import { parsePolicy } from '../../src/policy/load.ts'
import { withOwnRoutes } from '../../src/policy/own-routes.ts'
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

/** With a second upstream for reports, which has two replicas. */
export const TWO_UPSTREAMS = `${POLICY.replace('/reports/**,', '/reports/**, upstream: reports,')}upstreams:
  reports: [http://a.invalid, http://b.invalid]
`

/** Stands in for Redis. `others` is the presence of the other gateways, and `silent` that of those that have gone. */
export function fakeLink(others = [], silent = []) {
  const link = {
    prefix: 'test',
    available: true,
    stats: { calls: 0, failures: 0, outages: 0, losses: 0 },
    async run(script) {
      if (!link.available) throw new Error('away')
      if (script !== 'operator-gateways') return []
      return [others.map((each) => JSON.stringify(each)), silent.map((each) => [JSON.stringify(each), NOON])]
    },
  }
  return link
}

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
  const clock = new VirtualClock(options.startUnixMs ?? NOON)
  const lines = []
  const writeAt = (level) => (fields, message) => lines.push({ level, message, ...fields })
  const log = { info: writeAt('info'), warn: writeAt('warn'), error: writeAt('error') }
  const state = {
    unreadyReason: undefined,
    hasStaleKeyList: false,
    quotas: new MemoryStore(clock),
    load: {},
    /** For all upstreams, or under the name of one. */
    shedding: {},
    routeReads: 0,
    link: options.link,
  }
  const usePolicy = (text) => {
    const policy = parsePolicy(text, 'policy.yaml', {})
    state.policy = options.hasOwnRoutes ? withOwnRoutes(policy) : policy
    state.classifier = new Classifier(state.policy, { clock, log })
  }
  usePolicy(options.policy ?? POLICY)

  const idle = { limit: Infinity, share: Infinity, inFlight: 0, queued: 0, gateways: 1, unloadedMs: new Map() }
  const upstreams = () => [...state.policy.upstreams.values()]
  const view = {
    policy: () => state.policy,
    unreadyReason: () => state.unreadyReason,
    hasStaleKeyList: () => state.hasStaleKeyList,
    quotas: () => state.quotas,
    redis: () => state.link,
    loads: () => upstreams().map(({ name }) => ({ upstream: name, ...idle, ...state.load })),
    quotaWaiting: () => 0,
    heldBodyBytes: () => 0,
    streams: () => new Map(),
    shedding(includeRoutes) {
      if (includeRoutes) state.routeReads++
      return upstreams().map(({ name, urls }) => {
        const {
          bottlenecks = [bottleneck()],
          replicas = urls.map((url) => replica({ url })),
          events = [],
        } = state.shedding[name] ?? state.shedding
        const shown = bottlenecks.map((each) => (includeRoutes ? each : { ...each, routes: [] }))
        return { upstream: name, bottlenecks: shown, replicas, events }
      })
    },
  }
  const admin = new Admin(view, { clock, log, token: 'token' in options ? options.token : TOKEN })
  const url = await admin.listen({ host: '127.0.0.1', port: options.port ?? 0 })
  admin.joinFleet()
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
    dashboard: async (query = '') => (await fetch(`${url}/dashboard/state?${query}`)).json(),
    /** Plays the same requests each second, as in `{ 'GET /search': { 200: 9, abandoned: 1 } }`. */
    play(seconds, traffic = {}) {
      const { observer } = admin
      const report = (classified, fate) => {
        if (Number(fate)) observer.ended(classified, 'answered', Number(fate), 60)
        else if (fate === 'shadow') observer.wouldRefuse(classified, shed(), 'id')
        else if (['upstream', 'gateway', 'cap'].includes(fate)) observer.refused(classified, shed(fate), 'id')
        else if (['quota', 'denied', 'store'].includes(fate))
          observer.refused(classified, { ...overQuota('free'), reason: fate }, 'id')
        else observer.ended(classified, fate, 0, 60)
      }
      for (let second = 0; second < seconds; second++) {
        for (const [line, fates] of Object.entries(traffic)) {
          const classified = line === 'own route' ? { ...request('GET /'), upstream: state.policy.self } : request(line)
          for (const [fate, count] of Object.entries(fates))
            for (let each = 0; each < count; each++) report(classified, fate)
        }
        clock.advance(1000)
      }
    },
    refuse(user, times = 1, refusal = overQuota('free')) {
      for (let each = 0; each < times; each++)
        admin.observer.refused(request('GET /search', user), refusal, `id-${each}`)
    },
  }
}
