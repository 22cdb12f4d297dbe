import { describe, expect, test } from 'vitest'
import { enforce } from './harness.ts'

const CALLERS = `callers: [{ header: { from: 0.0.0.0/0, id: user, tier: plan, org: org } }]
tiers: { anonymous: { maxPriority: background }, free: {}, paid: {}, internal: { trustPriority: true } }
`
const withLimit = (settings) => enforce(`${CALLERS}limits: { l: ${settings} }`)
const [ann, bob] = [{ user: 'ann' }, { user: 'bob' }]

describe('per', () => {
  test.each([
    ['caller', ['/a', ann], ['/b', ann, '192.0.2.9'], ['/a', bob]],
    ['org', ['/', { ...ann, org: 'x' }], ['/', { ...bob, org: 'x' }], ['/', { ...ann, org: 'y' }]],
    ['ip', ['/', ann], ['/', {}], ['/', ann, '192.0.2.9']],
    ['param.id', ['/c/7', ann], ['/C/%30%307;x/', bob], ['/c/8', ann]],
    ['param.id', ['/c/7', ann], ['/c/7%2F', bob], ['/c/70', ann]],
    ['[caller, param.id]', ['/c/a', ann], ['/c/A', ann], ['/c/a', bob]],
    ['query.to', ['/?to=a+b', ann], ['/?x=1&%54o=A%20b#c', bob], ['/?to=ab', ann]],
    ['query.to', ['/?to=a', ann], ['/?to=x&to=a&to=y', bob], ['/?to=x', bob]],
    ['query.to', ['/?to=a', ann], ['/?to[]=a', bob], ['/?too=a', bob]],
    ['header.X-Team', ['/', { 'x-team': 'a b' }], ['/', { 'x-team': 'z, A  B' }], ['/', { 'x-team': 'z' }]],
    ['header.x-team', ['/', { 'x-team': 'a' }], ['/', { 'x-team': ['a', 'a'] }], ['/', {}]],
  ])('%s: %j and %j share a counter, and %j has its own', async (per, ...requests) => {
    const { send } = withLimit(`{ match: [/**, "/c/{id}"], per: ${per}, rate: 1/min }`)
    const outcomes = []
    for (const [path, headers, peer] of requests) outcomes.push(await send(`GET ${path}`, headers, { peer }))
    expect(outcomes).toEqual(['ok', 'l', 'ok'])
  })

  test('all is one counter, and endpoint one for each pattern', async () => {
    const all = withLimit('{ per: all, rate: 1/min }')
    expect([await all.send('GET /a', ann), await all.send('GET /b', bob)]).toEqual(['ok', 'l'])
    const { send } = enforce(
      `${CALLERS}endpoints: [{ match: ["/a/{x}", /b] }]\nlimits: { l: { per: endpoint, rate: 1/min } }`,
    )
    expect([await send('GET /a/1', ann), await send('GET /a/2', bob), await send('GET /b', ann)]).toEqual([
      'ok',
      'l',
      'ok',
    ])
  })

  test.each(['org', 'query.q', 'header.h'])(
    'a missing %s falls back to the caller, whom no value can pass for',
    async (per) => {
      const { send } = withLimit(`{ per: ${per}, rate: 1/min }`)
      for (const value of ['header:ann', 'ann', '-']) {
        expect(await send(`GET /?q=${value}`, { ...bob, org: value, h: value })).toBe('ok')
      }
      expect([await send('GET /', ann), await send('GET /?q=', ann), await send('GET /', bob)]).toEqual([
        'ok',
        'l',
        'ok',
      ])
    },
  )

  test('one part cannot pass for another', async () => {
    const { send } = withLimit('{ per: [query.a, query.b], rate: 1/min }')
    for (const query of ['a=x&b=yz', 'a=xy&b=z', 'a=x2:yz', 'b=x2:yz', 'a=x', 'b=x', 'a=x&b=-', 'a=%ff', 'a=%fe']) {
      expect(await send(`GET /?${query}`), query).toBe('ok')
    }
  })

  test('a request that names too many counters is denied', async () => {
    const query = (count) => `GET /?${Array.from({ length: count }, (_, i) => `q=${i}`).join('&')}`
    const { send } = withLimit('{ per: query.q, rate: 9/min }')
    expect([await send(query(16)), await send(query(17))]).toEqual(['ok', 'denied by l'])
  })

  test("a limit with no match takes a parameter from the endpoint's pattern", async () => {
    const { send } = enforce(
      'endpoints: [{ match: ["/a/{id}", "/b/c/{id}"] }]\nlimits: { l: { per: param.id, rate: 1/min } }',
    )
    expect([await send('GET /a/1'), await send('GET /b/c/1'), await send('GET /a/2')]).toEqual(['ok', 'l', 'ok'])
  })
})

test('an unlisted tier takes default, or else skips the limit', async () => {
  const listed = withLimit('{ rate: { free: 2/min, anonymous: deny }, concurrent: 9 }')
  expect(await listed.exhaust('GET /', { ...ann, plan: 'free' })).toEqual([2, 'l'])
  expect(listed.classify('GET /', { ...bob, plan: 'paid' }).charges).toEqual([])
  expect(await listed.send('GET /')).toBe('denied by l')
  const { exhaust } = withLimit('{ rate: { free: 2/min, default: 5/min }, burst: { paid: 7 } }')
  expect(await exhaust('GET /', { ...bob, plan: 'paid' })).toEqual([7, 'l'])
  expect(await exhaust('GET /')).toEqual([5, 'l'])
})

test("a small tier's requests do not shrink a large tier's shared counter", async () => {
  const { exhaust } = withLimit('{ per: all, rate: { free: 2/min, paid: 10/min } }')
  expect(await exhaust('GET /', { ...ann, plan: 'free' })).toEqual([2, 'l'])
  expect(await exhaust('GET /', { ...bob, plan: 'paid' })).toEqual([10, 'l'])
})

test('one rate for all stays one when tiers or overrides differ only in concurrent or maxDelay', async () => {
  const { exhaust, send } = enforce(`${CALLERS}limits:
  l: { match: /l, per: all, rate: 3/min, concurrent: { free: 1, paid: 5 } }
  paced: { match: /paced, per: all, rate: 1/min, algorithm: leaky-bucket }
overrides: { cy: { l: { concurrent: 9 }, paced: { maxDelay: 5s } } }`)
  expect(await exhaust('GET /l', { ...ann, plan: 'free' })).toEqual([3, 'l'])
  for (const headers of [{ ...bob, plan: 'paid' }, { user: 'cy' }, {}]) expect(await send('GET /l', headers)).toBe('l')
  expect([await send('GET /paced', ann), await send('GET /paced', { user: 'cy' })]).toEqual(['ok', 'paced'])
})

describe.each(['fixed-window', 'sliding-window'])("an organisation's %s", (algorithm) => {
  const policy = (paidRate, override) =>
    enforce(`${CALLERS}limits: { l: { per: org, algorithm: ${algorithm}, rate: { free: 10/day, paid: ${paidRate} } } }
overrides: { cy: { l: { rate: ${override} } } }`)
  const passed = async ({ exhaust }) => [
    (await exhaust('GET /', { ...ann, org: 'x', plan: 'free' }))[0],
    (await exhaust('GET /', { ...ann, org: 'x', plan: 'paid' }))[0],
    (await exhaust('GET /', { user: 'cy', org: 'x', plan: 'paid' }))[0],
  ]

  test('keeps its count through a change of tier or an override', async () => {
    expect(await passed(policy('15/day', '17/day'))).toEqual([10, 5, 2])
  })

  test('is left alone by a caller with no rate', async () => {
    const { exhaust, send } = withLimit(
      `{ per: org, algorithm: ${algorithm}, rate: { free: 10/day, default: unlimited }, concurrent: 5 }`,
    )
    const free = { ...ann, org: 'x', plan: 'free' }
    expect(await exhaust('GET /', free)).toEqual([10, 'l'])
    expect([await send('GET /', { ...bob, org: 'x', plan: 'paid' }), await send('GET /', free)]).toEqual(['ok', 'l'])
  })

  test('is counted apart for a rate of another period', async () => {
    expect(await passed(policy('15/h', '17/day'))).toEqual([10, 15, 17])
    expect(await passed(policy('15/day', '17/h'))).toEqual([10, 5, 17])
  })
})

test('with no rate, each tier has its own requests in flight', async () => {
  const { exhaust } = withLimit('{ per: all, concurrent: { free: 1, paid: 3 } }')
  expect(await exhaust('GET /', { ...bob, plan: 'paid' }, { response: null })).toEqual([3, 'l'])
  expect(await exhaust('GET /', { ...ann, plan: 'free' }, { response: null })).toEqual([1, 'l'])
})

test('a cost by method covers HEAD with GET, and falls back to default or to the endpoint', () => {
  const costs = (cost) => {
    const { classify } = enforce(`endpoints: [{ match: /, cost: 7 }]\nlimits: { l: { rate: 9/s, cost: ${cost} } }`)
    return ['GET', 'HEAD', 'POST'].map((method) => classify(`${method} /`).charges[0].cost)
  }
  expect([costs('{ get: 1, default: 5 }'), costs('{ POST: 0 }'), costs('0.5')]).toEqual([
    [1, 1, 5],
    [7, 7, 0],
    [0.5, 0.5, 0.5],
  ])
})

test("overrides replace one caller's numbers", async () => {
  const { exhaust, send, classify } = enforce(`
callers: [{ header: { from: 0.0.0.0/0, id: user } }]
defaultTier: free
tiers: { anonymous: { rate: 1/min }, free: { rate: 60/min, burst: 2, concurrent: 50 } }
limits: { l: { match: /l, rate: { anonymous: 9/min } } }
overrides:
  ann: { free: { rate: 5/min } }
  header:bob: { free: { rate: deny } }
  cy: { free: { rate: unlimited }, l: { rate: 3/min } }
  ip:2001:DB8::7: { anonymous: { burst: 4 } }`)
  expect(await exhaust('GET /', ann)).toEqual([5, 'free'])
  expect(classify('GET /', ann).charges[0].rule.concurrent).toBe(50)
  expect(await send('GET /', bob)).toBe('denied by free')
  expect(await exhaust('GET /l', { user: 'cy' })).toEqual([3, 'l'])
  expect(await exhaust('GET /', { user: 'dee' })).toEqual([2, 'free'])
  expect(await exhaust('GET /', {}, { peer: '2001:db8::1' })).toEqual([4, 'anonymous'])
})

test('a shadow denial is marked as one', () => {
  expect(withLimit('{ rate: deny, shadow: true }').classify('GET /').denials).toEqual([{ name: 'l', shadow: true }])
})

test.each([
  ['free', '/pay', {}, 'critical'],
  ['anonymous', '/pay', {}, 'background'],
  ['anonymous', '/pay', { 'x-priority': 'interactive' }, 'background'],
  ['free', '/', { 'x-priority': 'critical' }, 'interactive'],
  ['free', '/', { baggage: 'priority=critical' }, 'interactive'],
  ['free', '/pay', { 'x-priority': 'Bulk' }, 'bulk'],
  ['free', '/', { 'x-priority': 'constructor' }, 'interactive'],
  ['free', '/', { baggage: 'a=b, priority = bulk;p=1' }, 'bulk'],
  ['free', '/', { baggage: 'xpriority=bulk,a=b;priority=bulk' }, 'interactive'],
  ['internal', '/', { 'x-priority': 'critical', baggage: 'priority=bulk' }, 'critical'],
  ['internal', '/', { 'x-priority': 'soon', baggage: 'priority=critical' }, 'critical'],
  ['internal', '/', { 'x-priority': 'critical, background' }, 'background'],
])('tier %s on %s with %j is %s', (plan, path, headers, priority) => {
  const { classify } = enforce(`${CALLERS}endpoints: [{ match: /pay, priority: critical }]`)
  expect(classify(`GET ${path}`, { ...ann, plan, ...headers }).priority).toBe(priority)
})
