import { describe, expect, test } from 'vitest'
import { onBothStores } from '../quota/both-stores.ts'
import { enforce } from './harness.ts'

const POLICY = `trustedProxies: [10.0.0.0/8]
callers: [{ apiKey: { keys: [{ id: ann, key: ann-key }] } }]
limits:
  delete: { match: "DELETE /items/{id}", rate: 1/h }
  login: { match: [POST /login, POST /wp-login.php, POST /cgi-bin/login], rate: 1/h }
  channel: { match: "/channels/{id}", per: param.id, rate: 1/h }
  site: { match: /site, per: header.host, rate: 1/h }
  proxied: { match: /proxied, per: header.x-forwarded-host, rate: 1/h }
  word: { match: /word, per: query.q, rate: 1/h }
  agent: { match: /agent, per: header.user-agent, rate: 1/h }
  session: { match: /session, per: header.cookie, rate: 1/h }
  device: { match: /device, per: header.x-device, rate: 1/h }
  address: { match: /address, per: ip, rate: 9/h }
overrides: { ip:192.0.2.1: { address: { rate: 1/h } } }`

const chrome = (system) => `Mozilla/5.0 (${system}) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/120.0 Safari/537.36`
const cookie = (id) => `sid=${id}; seen=${Array.from({ length: 18 }, (_, i) => i)}`
const OVERRIDE_HEADERS = ['x-http-method-override', 'x-http-method', 'x-method-override', 'x_http-method_override']

const SAME = [
  ...OVERRIDE_HEADERS.map((name) => [['DELETE /items/1'], ['POST /items/1', { [name]: 'DELETE' }]]),
  [['DELETE /items/1'], ['GET /items/1', { 'x-http-method-override': ['put', 'delete'] }]],
  ...['_method=DELETE', 'a=1&_METHOD=delete', '%5fmeth%6Fd=%44ELETE', '.method=DELETE', '_method[]=DELETE']
    .concat('_method=PUT&_method=DELETE', 'a=1;+_method=DELETE+')
    .map((query) => [['DELETE /items/1'], [`POST /items/1?${query}`]]),
  ...['/login.json', '/LOGIN%2Ejson/', '/login.a.b', '/login.', '/login%20', '/login%00x', '/login.json;x']
    .concat('/wp-login.php/x', '/wp-login.php/x/y.css', '/wp-login.php%2Fx', '/wp-login.php.', '/cgi-bin/login/x')
    .concat('/index.php/login', '/index.php/login.json', '/login;a/b', '/login/;/b')
    .map((path) => [['POST /login'], [`POST ${path}`]]),
  [['POST /login'], ['GET /login.json?_method=POST']],
  [['GET /word?q=a'], ['GET /word;x&q=a']],
  [['GET /channels/7'], ['GET /channels/7;a/b']],
  [['GET /channels/7'], ['GET /channels/007.anything']],
  [['GET /channels/john.doe'], ['GET /channels/john.doe.json']],
  ...['shop.example:81', 'SHOP.example.', 'shop.example..:', 'x@shop.example', 'sh%6fp.example', 'a, shop.example'].map(
    (host) => [
      ['GET /site', { host: 'shop.example' }],
      ['GET /site', { host }],
    ],
  ),
  [
    ['GET /site', { host: 'shop.example' }],
    ['GET http://shop.example:81/site', { host: 'other.example' }],
  ],
  [
    ['GET /site', { host: 'xn--bcher-kva.example' }],
    ['GET /site', { host: 'b\xc3\xbccher.example' }],
  ],
  [
    ['GET /site', { host: '[2001:db8::1]' }],
    ['GET /site', { host: '[2001:DB8:0::01]:81' }],
  ],
  [
    ['GET /site', { host: '192.0.2.1' }],
    ['GET /site', { host: '0xc0.0.2.1' }],
  ],
  [
    ['GET /proxied', { 'x-forwarded-host': 'shop.example' }],
    ['GET /proxied', { 'x-forwarded-host': 'shop.example.:1' }],
  ],
  [
    ['GET /agent', { 'user-agent': chrome('X11') }],
    ['GET /agent', { 'user-agent': chrome('X11') }],
  ],
  [
    ['GET /device', { 'x-device': 'a' }],
    ['GET /device', { 'x-device': 'b', x_device: 'a' }],
  ],
  [
    ['GET /device', { 'x-device': 'a' }],
    ['GET /device', { 'x-device': '"(b, a' }],
  ],
  [['GET /address'], ['GET /address', { 'x-api-key': 'ann-key' }]],
]

const APART = [
  [['DELETE /items/1'], ['POST /items/1?payment_method=DELETE&q=_method=DELETE', { 'x-method': 'DELETE' }]],
  ...['/login/x', '/login.json/x', '/login-help.json', '/login%20help', '/a.php/login'].map((path) => [
    ['POST /login'],
    [`POST ${path}`],
  ]),
  [['GET /channels/john.doe'], ['GET /channels/john.smith']],
  [['GET /channels/1.2'], ['GET /channels/1.3']],
  [
    ['GET /site', { host: 'shop.example' }],
    ['GET /site', { host: 'www.shop.example' }],
  ],
  [
    ['GET /agent', { 'user-agent': chrome('Windows NT 10.0') }],
    ['GET /agent', { 'user-agent': chrome('X11') }],
  ],
  [
    ['GET /session', { cookie: cookie(1) }],
    ['GET /session', { cookie: cookie(2) }],
  ],
  ...[chrome, (id) => `{"id":"${id}","v":1}`, (id) => `"${id}, Inc."`, (id) => `Mon, 0${id} Jan 2030 10:00:00 GMT`].map(
    (value) => [1, 2].map((id) => ['GET /device', { 'x-device': value(id) }]),
  ),
]

onBothStores((open) => {
  const verdicts = async (requests) => {
    const [{ classify }, { ask }] = [enforce(POLICY), open()]
    const kinds = []
    for (const request of requests) {
      const { charges, denials } = classify(...request)
      kinds.push(denials.length > 0 ? 'denied' : (await ask(...charges)).kind)
    }
    return kinds
  }
  test.each(SAME)('after %j, %j is refused', async (...requests) => {
    expect(await verdicts(requests)).toEqual(['granted', 'exceeded'])
  })
  test.each(APART)('after %j, %j passes', async (...requests) => {
    expect(await verdicts(requests)).toEqual(['granted', 'granted'])
  })
})

describe('a request with several readings', () => {
  const policy = `upstreams: { other: http://127.0.0.1:1 }
tiers: { anonymous: { rate: 100/h } }
endpoints:
  - { match: POST /items, priority: critical, cost: 2 }
  - { match: DELETE /items, priority: background, cost: 9, upstream: other }
  - { match: PUT /items, priority: bulk }
  - { match: [GET /healthz, /static/**, /ping.php], exempt: true }
  - { match: [/pay, /pay/now], priority: critical }
limits:
  points: { match: /points, rate: 100/h, cost: { GET: 1, default: 5 } }
  each: { match: /items, per: endpoint, rate: 9/h }
  closed: { match: DELETE /closed, rate: deny }`
  const costs = ({ charges }) => charges.map(({ rule, cost }) => `${rule.name} ${cost}`)

  test('has the dearest cost and the lowest class, and goes where it would as written', () => {
    const { classify } = enforce(policy)
    const request = classify('POST /items?_method=DELETE', { 'x-http-method': 'PUT' })
    expect(request).toMatchObject({ endpoint: { cost: 9 }, priority: 'bulk', upstream: { name: 'default' } })
    expect(costs(request)).toEqual(['anonymous 9', 'each 9', 'each 9', 'each 9'])
    expect(costs(classify('GET /points?_method=POST'))).toContain('points 5')
    expect(costs(classify('POST /points?_method=GET'))).toContain('points 5')
    for (const request of ['DELETE /items.json', 'DELETE /items;a/b'])
      expect(classify(request)).toMatchObject({ priority: 'background', upstream: { name: 'default' } })
  })

  test('is malformed if it names more than three other methods', () => {
    const kindOf = (methods) => enforce(policy).classify('POST /items', { 'x-http-method': methods }).kind
    expect(['GET,PUT,PATCH,POST', 'GET,PUT,PATCH,DELETE'].map(kindOf)).toEqual(['classified', 'malformed'])
  })

  test('meets a denial of any', async () => {
    expect(await enforce(policy).send('POST /closed.json', { 'x-http-method': 'DELETE' })).toBe('denied by closed')
  })

  test.each(['GET /pay.json', 'GET /pay%2Fnow', 'GET /index.php/pay', 'GET /items?_method=POST'])(
    '%s earns no higher class',
    (request) => {
      expect(enforce(policy).classify(request).priority).toBe('interactive')
    },
  )

  test.each([
    ['GET /healthz.json', false],
    ['GET /ping.php/x', false],
    ['GET /healthz?_method=DELETE', false],
    ['POST /healthz?_method=GET', false],
    ['GET /static/app.min.js', true],
    ['GET /static/index.php/pay', true],
  ])('%s is exempt: %s', (request, exempt) => {
    expect(enforce(policy).classify(request).exempt).toBe(exempt)
  })
})

test.each([
  ['endpoints: [{ match: /login.json }]', '/login.json', []],
  ['endpoints: [{ match: GET /login.json }]', '/login.json', ['login']],
  ['endpoints: [{ match: ["/{page}", /**] }]', '/login.json', ['login']],
  ['endpoints: [{ match: "/login.php/{step}" }]', '/login.php/x', []],
  ['endpoints: [{ match: ["/{tenant}/x", /login.php/**] }]', '/login.php/x', ['login']],
])('only a listed spelling stands alone: with %s, POST %s meets %j', (endpoints, path, limits) => {
  const { classify } = enforce(`${endpoints}\nlimits: { login: { match: [/login, /login.php], rate: 1/h } }`)
  expect(classify(`POST ${path}`).charges.map(({ rule }) => rule.name)).toEqual(limits)
})

describe('a preflight that is answered as an ordinary request', () => {
  const asking = { origin: 'https://app.example.com', 'access-control-request-method': 'GET' }
  const policy = `tiers: { anonymous: { rate: 100/h }, paid: {} }
endpoints: [{ match: GET /search, cost: 20 }]
limits: { exports: { match: [/exports/**, "DELETE /items/{id}"], rate: { anonymous: deny } } }`

  test('owes what the call that it announces would', () => {
    const { classify } = enforce(policy)
    expect(classify('OPTIONS /search', asking).preflight).toMatchObject({
      charges: [{ cost: 20 }],
      preflight: undefined,
    })
    expect(classify('OPTIONS /exports/1', asking)).toMatchObject({
      denials: [],
      preflight: { denials: [{ name: 'exports' }] },
    })
    expect(classify('OPTIONS /search').preflight).toBeUndefined()
  })

  test('carries no method override to the upstream', async () => {
    const { classify, send } = enforce(policy)
    expect(classify('OPTIONS /items/1?a=1&_method=DELETE&%5Fmethod=PUT', asking)).toMatchObject({
      denials: [],
      preflight: { target: '/items/1?a=1&&' },
    })
    expect(await send('OPTIONS /items/1', { ...asking, 'x-http-method-override': 'DELETE' })).toBe('denied by exports')
  })
})

describe("an address's override", () => {
  const policy = `callers: [{ header: { from: 0.0.0.0/0, id: user, tier: plan } }]
tiers: { anonymous: { rate: 50/h }, free: {}, paid: {}, staff: {} }
limits:
  address: { match: /a, per: ip, rate: { anonymous: 2/h, paid: 2/h, free: deny } }
  each: { match: /b, rate: 2/h }
overrides:
  ip:192.0.2.7: { address: { rate: deny }, each: { rate: deny } }
  ip:192.0.2.8: { address: { rate: 5/h }, each: { rate: 5/h }, anonymous: { rate: deny } }
  vip: { address: { rate: 9/h } }`
  const as = (plan, user = 'ann') => ({ user, plan })

  test('bans it whoever calls', async () => {
    const { send } = enforce(policy)
    const banned = { peer: '192.0.2.7' }
    for (const headers of [{}, as('paid'), as('staff'), as('paid', 'vip')]) {
      expect([await send('GET /a', headers, banned), await send('GET /b', headers, banned)]).toEqual([
        'denied by address',
        'denied by each',
      ])
    }
    const asking = { origin: 'https://app.example.com', 'access-control-request-method': 'GET' }
    expect([await send('OPTIONS /a', asking, banned), await send('OPTIONS /a', asking)]).toEqual([
      'denied by address',
      'ok',
    ])
    expect(await send('GET /a', as('paid'))).toBe('ok')
  })

  test('gives its numbers only to the callers that a limit counts by address', async () => {
    const { exhaust, classify } = enforce(policy)
    const office = { peer: '192.0.2.8' }
    expect(await exhaust('GET /a', as('paid'), office)).toEqual([5, 'address'])
    expect(await exhaust('GET /a', as('paid', 'vip'), office)).toEqual([9, 'address'])
    expect(await exhaust('GET /a', as('free'), office)).toEqual([0, 'denied by address'])
    expect(classify('GET /a', as('staff'), office.peer).charges).toEqual([])
    expect(await exhaust('GET /b', as('paid'), office)).toEqual([2, 'each'])
  })
})
