import { expect, test } from 'vitest'
import { MAX_CALLERS } from '../../src/telemetry/refusals/refusal-page.ts'
import { NOON, overQuota, POLICY, shed, startAdmin, TOKEN } from './rig.ts'

const MINUTE = 60_000
const ROUTES = [
  ['GET', 'callers'],
  ['GET', 'callers/ann'],
  ['DELETE', 'callers/ann'],
  ['DELETE', 'limits/trial?key=ann'],
  ['GET', 'endpoints'],
  ['GET', 'fleet'],
  ['GET', 'policy'],
  ['GET', 'shedding'],
  ['PATCH', 'demo'],
]

test.each([undefined, '', ' \n'])('with the token %j the API is off and says how to turn it on', async (token) => {
  const { api } = await startAdmin({ token })
  for (const [method, path] of ROUTES) {
    for (const authorization of ['', 'Bearer ', 'Bearer undefined']) {
      const { status, body } = await api(path, { method, headers: { authorization } })
      expect([status, body.detail]).toEqual([403, expect.stringContaining('SPILLWAY_ADMIN_TOKEN')])
    }
  }
})

test('every route needs the whole token, however its path is spelt', async () => {
  const { api, url } = await startAdmin({ token: `${TOKEN}\n` })
  for (const [method, path] of ROUTES) {
    for (const authorization of ['', TOKEN, `Bearer ${TOKEN}x`, `Bearer ${TOKEN.slice(0, -1)}`]) {
      const { status, headers } = await api(path, { method, headers: { authorization } })
      expect([status, headers.get('www-authenticate')]).toEqual([401, 'Bearer'])
    }
  }
  expect((await fetch(`${url}/%61pi/callers`)).status).toBe(401)
  expect((await api('callers', { headers: { authorization: `bearer ${TOKEN}` } })).status).toBe(200)
})

test('the demo controls do not exist outside the demo', async () => {
  const { api, url } = await startAdmin()
  expect((await api('demo', { method: 'PATCH' })).status).toBe(404)
  expect((await (await fetch(`${url}/dashboard/state`)).json()).demo).toBeNull()
})

test('what is open names no caller', async () => {
  const { url, refuse, clock } = await startAdmin()
  refuse('ann-the-caller')
  clock.advance(1000)
  for (const path of ['metrics', 'dashboard/state']) {
    const text = await (await fetch(`${url}/${path}`)).text()
    expect(text).toContain('free')
    expect(text).not.toContain('ann-the-caller')
  }
})

test("a caller's report has its balances and its refusals, alike ones together and the latest first", async () => {
  const { api, refuse, clock, state, request } = await startAdmin()
  refuse('ann', 3)
  clock.advance(2000)
  refuse('ann', 1, shed())
  refuse('bob')
  state.quotas.charge(request('GET /search', 'ann').charges)

  const { body } = await api('callers/ann')
  expect(body).toMatchObject({ scope: 'local', caller: 'user:ann', tier: 'free', refused: 4 })
  expect(body.balances).toContainEqual(expect.objectContaining({ limit: 'free', capacity: 100, remaining: 80 }))
  expect(body.refusals).toMatchObject([
    { reason: 'upstream', limits: [], count: 1, lastUnixMs: NOON + 2000 },
    { reason: 'quota', limits: ['free'], endpoint: 'GET /search', count: 3, requestId: 'id-2', retryAfterSeconds: 7 },
  ])

  expect((await api('callers/ann', { method: 'DELETE' })).status).toBe(200)
  expect((await api('callers/ann')).body).toMatchObject({ balances: [], refused: 4 })
})

test.each([
  ['user:ann', 'user:ann'],
  ['203.0.113.9', 'ip:203.0.113.9'],
  ['::ffff:203.0.113.9', 'ip:203.0.113.9'],
  ['2001:db8::5', 'ip:2001:db8::/64'],
  ['ip:2001:db8::/64', 'ip:2001:db8::/64'],
  ['user:203.0.113.9', 'user:203.0.113.9'],
  [encodeURIComponent('auth0|a/b?c%d é'), 'user:auth0|a/b?c%d é'],
  ['x'.repeat(200), `user:${'x'.repeat(200)}`],
])('%s names the caller %s', async (typed, caller) => {
  expect((await (await startAdmin()).api(`callers/${typed}`)).body.caller).toBe(caller)
})

test('an id that names nobody is an error, not a caller with full balances', async () => {
  const policy = POLICY.replace('callers:', 'callers:\n  - apiKey: { keys: [{ id: acme, key: acme-key-0123456789 }] }')
  const { api } = await startAdmin({ policy })
  expect((await api('callers/acme')).body.caller).toBe('apiKey:acme')
  expect((await api('callers/ann')).body).toMatchObject({
    status: 400,
    detail: 'Name the caller as apiKey:ID or user:ID or an IP address.',
  })
  expect((await api('callers/apiKey:acne', { method: 'DELETE' })).status).toBe(404)
  expect((await api('callers/', { method: 'DELETE' })).status).toBe(400)
  expect((await api('callers?top=0')).body.detail).toContain('top')
})

test('the ranking counts shadow refusals, and forgets after ten to twenty minutes', async () => {
  const { api, refuse, clock, observer, request } = await startAdmin()
  const ranking = async () => (await api('callers')).body
  refuse('ann', 2)
  for (let each = 0; each < 4; each++) observer.wouldRefuse(request('GET /', 'bob'), overQuota('trial'), 'id')
  clock.advance(19 * MINUTE)
  refuse('ann', 1, shed())
  expect(await ranking()).toMatchObject({
    sinceUnixMs: NOON,
    callers: [
      { caller: 'user:bob', refused: 0, shadowRefused: 4, causes: ['trial'] },
      { caller: 'user:ann', refused: 3, shadowRefused: 0, causes: ['free', 'shed'] },
    ],
  })
  clock.advance(MINUTE)
  expect(await ranking()).toMatchObject({ sinceUnixMs: NOON + 10 * MINUTE, callers: [{ refused: 1 }] })
  clock.advance(10 * MINUTE)
  expect((await ranking()).callers).toEqual([])
})

test('a flood of one-off callers is forgotten, and pushes out neither a heavy caller nor the latest', async () => {
  const { api, refuse, clock } = await startAdmin()
  refuse('heavy', 5)
  for (let caller = 0; caller < 10 * MAX_CALLERS; caller++) {
    refuse(`once-${caller}`)
    clock.advance(1)
  }
  const refused = async (id) => (await api(`callers/${id}`)).body.refused
  expect((await api('callers?top=1')).body.callers).toMatchObject([{ caller: 'user:heavy', refused: 5 }])
  expect(await refused(`once-${10 * MAX_CALLERS - 1000}`)).toBe(1)
  expect(await refused(`once-${9 * MAX_CALLERS}`)).toBe(0)
})

test('one caller keeps a bounded number of kinds of refusal, and its whole count', async () => {
  const { api, refuse, clock } = await startAdmin()
  for (let kind = 0; kind < 50; kind++) {
    refuse('ann', 1, overQuota(`limit-${kind}`))
    clock.advance(1)
  }
  const { refused, refusals } = (await api('callers/ann')).body
  expect([refused, refusals.length, refusals[0].limits]).toEqual([50, 8, ['limit-49']])
})

test('suggested costs follow measured latency, with the fastest endpoint at one token', async () => {
  const { api, state } = await startAdmin()
  expect((await api('endpoints')).body.msPerToken).toBeNull()
  state.load = { unloadedMs: new Map(Object.entries({ 'POST /checkout': 8, 'GET /search': 99, 'GET /removed': 2 })) }
  const { msPerToken, endpoints } = (await api('endpoints')).body
  expect(msPerToken).toBe(8)
  expect(endpoints.slice(0, 3)).toMatchObject([
    { endpoint: 'POST /checkout', cost: 1, unloadedMs: 8, suggestedCost: 1 },
    { endpoint: 'GET /search', cost: 20, unloadedMs: 99, suggestedCost: 12 },
    { endpoint: '/reports/**', cost: 1, unloadedMs: null, suggestedCost: null },
  ])
})

test('the dashboard gets counts for the last five minutes, and then only what is new', async () => {
  const { url, observer, request, refuse, clock, state } = await startAdmin()
  const samples = async (query) => (await (await fetch(`${url}/dashboard/state?${query}`)).json()).samples
  state.load = { share: 12, inFlight: 9, queued: 2 }
  for (let second = 0; second < 400; second++) {
    for (let each = 0; each < 10; each++)
      observer.ended(request('GET /search'), 'answered', 200, second < 399 ? 900 : 40)
    refuse('ann', 3)
    refuse('ann', 2, shed())
    clock.advance(1000)
  }
  expect(await samples('')).toHaveLength(300)
  const [latest, ...others] = await samples(`upstream=default&afterUnixMs=${NOON + 399_000}`)
  expect(others).toEqual([])
  expect(latest).toMatchObject({ limit: 12, inFlight: 9, queued: 2, refusalsByLimit: [['free', 3]] })
  expect(latest.classes[1].counts).toEqual({ served: 10, shed_upstream: 2, over_quota: 3 })
  expect([latest.classes[0].p99Ms, latest.classes[1].p99Ms]).toEqual([null, expect.closeTo(50, 0)])
})
