import { expect, test } from 'vitest'
import { standardOutput } from '../../src/telemetry/logs/log-output.ts'
import {
  bottleneck,
  bottleneckEvent,
  fakeLink,
  NOON,
  POLICY,
  replica,
  replicaEvent,
  scrape,
  startAdmin,
  TWO_UPSTREAMS,
} from './rig.ts'

const CHECKOUT = 'POST /checkout'
const SEARCH = 'GET /search'
const REPORT = 'GET /reports/1'

async function lasting(admin) {
  const { incidents } = await admin.dashboard()
  return incidents.filter((each) => !each.untilUnixMs).map(({ severity, title }) => `${severity}: ${title}`)
}

test.each([
  ['all is served', { [SEARCH]: { 200: 50, 404: 50 } }, []],
  ['one request in 161 fails', { [SEARCH]: { 200: 160, 500: 1 } }, []],
  ['a few clients leave', { [SEARCH]: { 200: 90, abandoned: 10 } }, []],
  ['a limit refuses some', { [SEARCH]: { 200: 60, quota: 40 } }, []],
  ['3% fail', { [SEARCH]: { 200: 97, 502: 3 } }, ['warn: Upstream default fails 3% of its requests']],
  [
    'only checkouts fail',
    { [SEARCH]: { 200: 99 }, [CHECKOUT]: { 500: 1 } },
    ['bad: Upstream default fails 100% of its critical requests'],
  ],
  [
    'an overloaded upstream answers only 500',
    { [CHECKOUT]: { 500: 20 }, [REPORT]: { upstream: 30 } },
    ['bad: Upstream default fails 100% of its requests', 'warn: Shedding bulk at upstream default'],
  ],
  ['it hangs', { [CHECKOUT]: { abandoned: 5 } }, ['bad: Upstream default is not answering']],
  [
    'only bulk clients give up',
    { [CHECKOUT]: { 200: 20 }, [REPORT]: { abandoned: 30 } },
    ['warn: Clients give up waiting for upstream default'],
  ],
  [
    'checkouts hang among quick searches',
    { [SEARCH]: { 200: 99 }, [CHECKOUT]: { abandoned: 1 } },
    ['bad: Clients give up waiting for upstream default'],
  ],
  [
    'a little of interactive is shed',
    { [SEARCH]: { 200: 99, upstream: 1 } },
    ['warn: Shedding interactive at upstream default'],
  ],
  [
    'much of interactive is shed',
    { [SEARCH]: { 200: 90, cap: 10 } },
    ['bad: Shedding interactive at upstream default'],
  ],
  ['critical is shed', { [CHECKOUT]: { 200: 99, upstream: 1 } }, ['bad: Shedding critical at upstream default']],
  ['the gateway itself is full', { [REPORT]: { gateway: 1 } }, ['bad: A gateway is overloaded']],
  ['shadow mode would shed', { [REPORT]: { 200: 10, shadow: 4 } }, ['warn: Would shed bulk at upstream default']],
  [
    'limits refuse most',
    { [SEARCH]: { 200: 5, denied: 45 } },
    ['warn: Limits refuse 90% of the requests to upstream default'],
  ],
])('when %s', async (_name, traffic, expected) => {
  const admin = await startAdmin()
  admin.play(10, traffic)
  expect(await lasting(admin)).toEqual(expected)
})

test('a quiet upstream is judged over a minute, and recovers once enough requests are served', async () => {
  const admin = await startAdmin()
  const failOnce = () => [admin.play(1, { [SEARCH]: { timeout: 1 } }), admin.play(14)]
  failOnce()
  expect(await lasting(admin)).toEqual(['warn: Upstream default fails 100% of its requests'])
  failOnce()
  failOnce()
  expect((await admin.dashboard()).incidents).toMatchObject([
    { severity: 'bad', detail: expect.stringContaining('timeout') },
  ])
  admin.play(5, { [SEARCH]: { 200: 4 } })
  expect(await lasting(admin)).toEqual([])
})

test.each([
  [CHECKOUT, 'timeout', 'Upstream default fails 100% of its critical requests', /timeout. Failed: 100% of critical/],
  [CHECKOUT, 'abandoned', 'Clients give up waiting for upstream default', /100% of critical/],
  [SEARCH, 'abandoned', 'Clients give up waiting for upstream default', /100% of interactive/],
])(
  'on a busy upstream, a rare %s that always ends in %s is judged over a minute',
  async (line, fate, title, detail) => {
    const admin = await startAdmin()
    const busy = { [REPORT]: { 200: 50 } }
    for (let each = 0; each < 3; each++) {
      admin.play(1, { ...busy, [line]: { [fate]: 1 } })
      admin.play(9, busy)
    }
    const [worst] = (await admin.dashboard()).incidents
    expect(worst).toMatchObject({ severity: 'bad', title, detail: expect.stringMatching(detail) })
    admin.play(5, { ...busy, [line]: { 200: 4 } })
    expect(await lasting(admin)).toEqual([])
  },
)

test('a rare endpoint that always fails is placed by its line, though the rest of its class is served', async () => {
  const policy = POLICY.replace('limits:', '  - { match: /exports/**, priority: bulk }\nlimits:')
  const admin = await startAdmin({ policy })
  const busy = { [REPORT]: { 200: 20 } }
  const call = (status) => [admin.play(1, { 'GET /exports/1': { [status]: 1 } }), admin.play(65), admin.play(5, busy)]
  const counted = async () => (await scrape(admin.url)).get('spillway_failing_endpoints{upstream="default"}')
  for (const status of [500, 500, 200, 500, 500]) call(status)
  expect([await lasting(admin), await counted()]).toEqual([[], 0])

  call(500)
  expect([await lasting(admin), await counted()]).toEqual([
    ['warn: An endpoint of upstream default fails every request'],
    1,
  ])
  expect((await admin.dashboard()).incidents[0].detail).toContain('line 13 of the policy (bulk)')
  expect(JSON.stringify(await admin.dashboard())).not.toContain('exports')
  admin.usePolicy(`\n${policy}`)
  admin.play(1, busy)
  expect((await admin.dashboard()).incidents[0].detail).toContain('line 14 ')

  admin.play(14 * 60)
  expect(await lasting(admin)).toEqual([])
  call(500)
  expect(await lasting(admin)).toHaveLength(1)
  for (const text of [POLICY, policy]) {
    admin.usePolicy(text)
    admin.play(1)
  }
  expect(await lasting(admin)).toEqual([])
})

test("an outage of the whole upstream, or a short run of failures, is no endpoint's fault", async () => {
  const admin = await startAdmin()
  admin.play(30, { [SEARCH]: { 500: 9 }, [REPORT]: { 500: 1 } })
  admin.play(6, { [SEARCH]: { 200: 50 } })
  expect(await lasting(admin)).toEqual([])
  admin.play(5, { [SEARCH]: { 200: 99 }, 'GET /other': { 500: 1 } })
  expect(await lasting(admin)).toEqual([])
})

test('dropped lines of the access log stay a warning for 15 minutes', async () => {
  const admin = await startAdmin()
  standardOutput.dropped.add({ lines: 1, requests: 1 })
  admin.play(15 * 60)
  expect(await lasting(admin)).toEqual(['warn: The access log has lost lines'])
  admin.play(1)
  expect(await lasting(admin)).toEqual([])
})

test('an incident that has ended keeps its detail when another gateway had more of it', async () => {
  const span = { sinceUnixMs: NOON, untilUnixMs: NOON + 9000 }
  const incidents = [{ kind: 'failing', upstream: 'default', severity: 'bad', title: 'Worse', requests: 99, ...span }]
  const other = { id: 'b', host: 'h', lastReloadSucceeded: true, ready: true, servedRps: 0, refusedRps: 0, incidents }
  const admin = await startAdmin({ link: fakeLink([other]) })
  other.policyDigest = admin.state.policy.digest
  admin.play(5, { [SEARCH]: { 500: 9 } })
  admin.play(10, { [SEARCH]: { 200: 9 } })
  expect((await admin.dashboard()).incidents).toMatchObject([
    { detail: 'It answers with 5xx. Failed: 100% of interactive.', gateways: ['b', expect.any(String)] },
  ])
})

test('a client that ends a stream has not given up', async () => {
  const admin = await startAdmin()
  for (let each = 0; each < 10; each++) admin.observer.ended(admin.request(SEARCH), 'abandoned', 200, 5)
  admin.play(1)
  expect(await lasting(admin)).toEqual([])
  expect((await admin.dashboard()).samples[0].classes[1].counts).toEqual({ served: 10 })
})

test('a queue counts once it has stood for five seconds, and a stall at once', async () => {
  const admin = await startAdmin()
  admin.state.load = { queued: 40 }
  admin.play(4)
  expect(await lasting(admin)).toEqual([])
  admin.play(1)
  expect(await lasting(admin)).toEqual(['warn: Requests are queueing for upstream default'])
  admin.state.shedding = { bottlenecks: [bottleneck({ state: 'stalled' })] }
  admin.play(1)
  expect(await lasting(admin)).toEqual(['bad: Upstream default is not answering'])
})

test('replicas that are down are named, and the last one turns it red', async () => {
  const admin = await startAdmin()
  const eject = async (count) => {
    const replicas = [...'abcdef'].map((host, index) =>
      replica({ url: `http://${host}`, state: index < count ? 'ejected' : 'healthy' }),
    )
    admin.state.shedding = { replicas, events: [replicaEvent({ url: 'http://a', reason: 'unreachable' })] }
    admin.play(1)
    const [{ severity, title, detail }] = (await admin.dashboard()).incidents
    return `${severity}: ${title}. ${detail}`
  }
  expect(await eject(1)).toMatch(/^warn: Replica http:\/\/a of upstream default is down.*takes no connections.*other 5/)
  expect(await eject(5)).toMatch(/^warn: 5 replicas of upstream default are down.*http:\/\/c and 2 more/)
  expect(await eject(6)).toMatch(/^bad: Upstream default is down/)
})

test('an incident keeps its start through a lull, and is remembered at its worst', async () => {
  const admin = await startAdmin()
  const well = { [SEARCH]: { 200: 100 } }
  admin.play(10, well)
  admin.play(10, { [SEARCH]: { 500: 100 } })
  admin.play(20, well)
  admin.play(10, { [SEARCH]: { 200: 90, 500: 10 } })
  expect((await admin.dashboard()).incidents).toMatchObject([
    { sinceUnixMs: NOON + 11_000, title: expect.stringContaining('10%') },
  ])
  admin.play(60, well)
  admin.play(1, { [SEARCH]: { 500: 100 } })
  expect((await admin.dashboard()).incidents).toMatchObject([
    { sinceUnixMs: NOON + 111_000 },
    { sinceUnixMs: NOON + 11_000, untilUnixMs: NOON + 54_000, severity: 'bad', title: expect.stringContaining('100%') },
  ])
})

test('an outage between two looks is noticed, and a loss of data stays a warning for 15 minutes', async () => {
  const link = fakeLink()
  const admin = await startAdmin({ link })
  link.stats.outages++
  admin.play(1)
  expect(await lasting(admin)).toEqual(['bad: Redis is away'])
  link.stats.losses++
  admin.play(15 * 60)
  expect(await lasting(admin)).toEqual(['warn: Redis lost its data'])
  admin.play(1)
  expect(await lasting(admin)).toEqual([])
})

test('gateways of older and newer releases are understood', async () => {
  const usual = {
    host: 'h',
    policyDigest: 'other',
    lastReloadSucceeded: true,
    ready: true,
    servedRps: 0,
    refusedRps: 0,
  }
  const link = fakeLink([
    { ...usual, id: 'older', lastReloadSucceeded: false },
    {
      ...usual,
      id: 'newer',
      incidents: [{ kind: 'new', severity: 'new', title: 'Something new', sinceUnixMs: 1, more: 1 }],
    },
    { ...usual, id: 'newest', incidents: 'in another form' },
  ])
  const admin = await startAdmin({ link })
  expect((await admin.dashboard()).fleet.gateways).toHaveLength(4)
  expect(await lasting(admin)).toEqual([
    'warn: Something new',
    'warn: A policy reload failed',
    'warn: The gateways run 2 different policies',
  ])
})

test('one unready gateway is a warning, and none ready is red', async () => {
  const admin = await startAdmin()
  admin.state.unreadyReason = 'waiting for keys'
  admin.play(1)
  expect(await lasting(admin)).toEqual(['bad: No gateway is ready for traffic', 'warn: A gateway is not ready'])
})

test('the timeline notes a new policy and a limit, and no routine probe', async () => {
  const admin = await startAdmin()
  admin.play(1)
  admin.usePolicy(POLICY.replace('100/h', '200/h'))
  for (const state of ['suspected', 'probing', 'limited', 'probing', 'limited', 'open']) {
    const reason = state === 'open' ? 'load-passed' : 'queue-confirmed'
    admin.state.shedding = { bottlenecks: [bottleneck({ state })], events: [bottleneckEvent({ state, reason })] }
    admin.play(1)
  }
  expect((await admin.dashboard()).milestones.map(({ text }) => text)).toEqual([
    'This gateway started',
    `Policy ${admin.state.policy.digest} came into force`,
    'Bottleneck 1 of default is limited to 8 calls at once. Latency fell when fewer calls were sent',
    'Bottleneck 1 of default is no longer limited. The load that the limit was set for has passed',
  ])
})

test('the charts follow the upstream that is worst off, until the reader picks one', async () => {
  const admin = await startAdmin({ policy: TWO_UPSTREAMS })
  admin.play(5, { [SEARCH]: { 200: 9 }, [REPORT]: { 500: 9 } })
  const charted = async (query) => {
    const { upstream, samples } = await admin.dashboard(`upstream=default&afterUnixMs=${NOON + 4000}&${query}`)
    return [upstream, samples.length]
  }
  expect([await charted(''), await charted('picked=true')]).toEqual([
    ['reports', 5],
    ['default', 1],
  ])
})

test("an application's own routes take room only when they have requests, or are all there is", async () => {
  const names = async (admin) => (await admin.dashboard()).upstreams.map(({ upstream }) => upstream)
  const gateway = await startAdmin({ hasOwnRoutes: true })
  gateway.play(2, { [SEARCH]: { 200: 1 } })
  expect(await names(gateway)).toEqual(['default'])
  gateway.play(1, { 'own route': { 200: 1 } })
  expect(await names(gateway)).toEqual(['default', '(self)'])
  const service = await startAdmin({ hasOwnRoutes: true, policy: POLICY.replace(/^upstream.*/m, '') })
  expect(await names(service)).toEqual(['(self)'])
})

test('shedding names its bottleneck when the others have room, and recalls that it was worse', async () => {
  const admin = await startAdmin()
  admin.state.shedding = { bottlenecks: [bottleneck(), bottleneck({ id: 2, inFlight: 8, shedding: ['bulk'] })] }
  admin.play(5, { [SEARCH]: { upstream: 5 } })
  admin.play(5, { [REPORT]: { 200: 5, upstream: 5 } })
  expect((await admin.dashboard()).incidents).toMatchObject([
    {
      severity: 'warn',
      detail: 'Only bottleneck 2 is full. Shed: 50% of bulk.',
      peakTitle: expect.stringContaining('interactive'),
    },
  ])
})
