import { describe, expect, test } from 'vitest'
import { enforce, errorsOf, policyOf } from './harness.ts'

describe('when', () => {
  const policy = policyOf(
    `upstreams: { beta: http://127.0.0.1:1 }
endpoints:
  - { match: /, priority: background }
  - { match: /, when: { query.s: "*" }, cost: 20 }
  - { match: /, when: { query.s: "*", cookie.sid: "*" }, cost: 5 }
  - { match: /, when: { query.step: [pay, confirm] }, priority: critical }
  - { match: /, when: { header.User-Agent: "*bot*" }, priority: bulk }
  - { match: /, when: { header.x-probe: "\${SECRET}" }, exempt: true }
  - { match: /**, when: { cookie.beta: true }, upstream: beta }`,
    { SECRET: 'hunter2' },
  )

  test.each([
    ['/', {}, 'background 1'],
    ['/?s=shoes', {}, 'interactive 20'],
    ['/?%73', {}, 'interactive 20'],
    ['/?s=a&s=b', {}, 'interactive 20'],
    ['/?s=a', { cookie: 'a=b; sid=1' }, 'interactive 5'],
    ['/?step=pay', {}, 'critical 1'],
    ['/?step=pay&step=confirm', {}, 'critical 1'],
    ['/?step=pay&s=a', {}, 'critical 1'],
    ['/', { 'user-agent': 'AhrefsBot/7.0' }, 'bulk 1'],
    ['/', { 'x-probe': 'hunter2' }, 'exempt'],
    ['/?s=a', { cookie: 'beta=true' }, 'interactive 20 beta'],
    // Each of these is one thing to some services, and another to the rest.
    ['/?S=a', {}, 'background 20'],
    ['/?s[]=a', {}, 'background 20'],
    ['/?+s=a', {}, 'background 20'],
    ['/?x=1;s=a', {}, 'background 20'],
    ['/?%u0073=a', {}, 'background 20'],
    ['/?s=a', { cookie: 'SID=1' }, 'interactive 20'],
    ['/?step=pay&step=browse', {}, 'background 1'],
    ['/?step=PAY', {}, 'background 1'],
    ['/', { 'x-probe': 'HUNTER2' }, 'background 1'],
    ['/', { x_probe: 'hunter2' }, 'background 1'],
    ['/', { cookie: 'beta=true; beta=false' }, 'background 1'],
  ])('%s with %j is %s', (target, headers, outcome) => {
    const { exempt, priority, cost, upstream } = enforce(policy).classify(`GET ${target}`, headers)
    expect(exempt ? 'exempt' : `${priority} ${cost} ${upstream.name}`.replace(' default', '')).toBe(outcome)
  })

  test("an endpoint's name has its conditions, and no secret from the environment", () => {
    expect(policy.endpoints.slice(2, 6).map(({ name }) => name)).toEqual([
      '/ when cookie.sid=* and query.s=*',
      '/ when query.step=pay|confirm',
      '/ when header.user-agent=*bot*',
      '/ when header.x-probe=${SECRET}',
    ])
  })
})

test('a limit counts the requests that may meet its when', async () => {
  const { exhaust, send } = enforce('limits: { l: { when: { query.full: true }, rate: 3/h } }')
  const targets = ['/?full=true', '/?FULL=1', '/?full=no&full=yes', '/?full=true']
  expect(await exhaust((i) => `GET ${targets[i]}`)).toEqual([3, 'l'])
  expect([await send('GET /'), await send('GET /?full=false')]).toEqual(['ok', 'ok'])
})

test('per cookie counts every spelling and repeat of it, and the caller where there is none', async () => {
  const { send } = enforce('limits: { l: { per: cookie.sid, rate: 1/h } }')
  const outcomes = []
  for (const cookie of ['sid=a', 'x=1;sid="a"', 'sid=%61', 'sid=b; sid=a', 'SID=a', 'sid=b', 'xsid=a', ''])
    outcomes.push(await send('GET /', { cookie }))
  expect(outcomes).toEqual(['ok', 'l', 'l', 'l', 'l', 'ok', 'ok', 'l'])
})

test('a preflight has the best class that its call may get, and no when denies it', () => {
  const { classify } = enforce(`endpoints:
  - { match: POST /g, when: { graphql.field: checkout }, priority: critical }
  - { match: POST /g, when: { graphql.field: report }, priority: bulk }
limits: { closed: { match: /g, when: { body.admin: "*" }, rate: deny } }`)
  const preflight = classify('OPTIONS /g', { origin: 'https://a.example', 'access-control-request-method': 'POST' })
  expect(preflight).toMatchObject({ priority: 'critical', denials: [], unread: undefined })
})

test('a body is asked for only where a rule needs it', () => {
  const { classify } = enforce(`tiers: { anonymous: {}, paid: {} }
endpoints: [{ match: POST /a, when: { query.v: 2, body.x: y }, cost: 2 }, { match: /free/**, exempt: true }]
limits:
  paid-only: { match: /b, per: body.x, rate: { paid: 1/s } }
  c: { match: [/c, /free/**, PUT /d], per: body.x, rate: 1/s }`)
  const requests = ['POST /a?v=2', 'POST /a?v=1', 'POST /b', 'POST /c', 'GET /c', 'POST /free/x', 'POST /d', 'POST /e']
  expect(requests.filter((request) => classify(request).unread)).toEqual(['POST /a?v=2', 'POST /c', 'POST /d'])
})

test.each([
  ['endpoints: [{ match: /, when: { qeury.s: a } }, { match: / }]', /did you mean "query.s"/],
  ['endpoints: [{ match: /, when: { graphql.operation: a } }]', /graphql.field/],
  ['endpoints: [{ match: /, when: { graphql.field: Query.a } }]', /name of a root field/],
  ['endpoints: [{ match: /, when: { body: { a: b } } }]', /a value, a list of values/],
  ['endpoints: [{ match: /, when: { header.A: b, header.a: c } }]', /each field once/],
  ['endpoints: [{ match: /, when: { body.a: [b, c] } }, { match: /, when: { body.a: [c, b] } }]', /ties with/],
  ['limits: { l: { per: body., rate: 1/s } }', /body.PATH/],
  ['endpoints: [{ match: /, when: { body.a: b }, cost: 9 }]\nlimits: { l: { rate: 5/s } }', /body.a=b .*costs 9/],
])('%s is an error', (text, message) => {
  expect(errorsOf(text)).toContainEqual(expect.stringMatching(message))
})

test('a cost need fit only the limits that its when can meet', () => {
  const text = `endpoints:
  - { match: /, cost: 50 }
  - { match: /, when: { body.a: report }, cost: 50 }
  - { match: /, when: { body.a: [login, logout] } }
limits: { l: { match: /, when: { body.a: login }, rate: 5/s } }`
  expect(errorsOf(text)).toEqual([])
})
