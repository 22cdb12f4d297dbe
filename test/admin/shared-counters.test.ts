import { expect, test } from 'vitest'
import { overQuota, startAdmin } from './rig.ts'

const POLICY = `
upstream: http://shop.invalid
callers:
  - header: { name: user, from: [127.0.0.0/8], id: x-user, tier: x-plan, org: x-org }
tiers: { anonymous: {}, free: {}, paid: {} }
endpoints:
  - { match: GET /routes/a }
limits:
  org: { match: /org, per: org, rate: { free: 1/day, paid: 2/day }, ban: 1h }
  routes: { match: /routes/**, per: [org, endpoint], rate: 1/day }
  models: { match: /models, per: [org, query.model], rate: 1/day, ban: 1h }
  account: { match: /account, per: query.user, rate: 1/day, ban: 1h }
  team: { match: /team, per: header.x-team, rate: 1/day, ban: 1h }
  room: { match: "/rooms/{id}", per: [caller, param.id], rate: 1/day, ban: 1h }
  address: { match: /address, per: ip, rate: { free: 1/day }, ban: 1h }
  network: { match: /network, per: ip, prefix: { v4: 16 }, rate: 1/day, ban: 1h }
  tokens: { match: /chat, per: [org, body.model], rate: { free: 1/day, paid: 2/day }, ban: 1h }
  login: { match: /login, per: [ip, body.user], prefix: { v4: 24 }, rate: 1/day, ban: 1h }
  session: { match: /session, per: cookie.sid, rate: 1/day, ban: 1h }
  own: { match: /own, rate: 1/day, ban: 1h }
  vendor: { match: /vendor, per: all, rate: 1/day, ban: 1h }
overrides:
  vip: { org: { rate: 3/day } }
`
const ANN = { 'x-user': 'ann', 'x-plan': 'free', 'x-org': 'acme', 'x-team': Buffer.from('Équipe').toString('latin1') }

async function open() {
  const admin = await startAdmin({ policy: POLICY })
  const send = (target, headers = {}) => {
    const request = admin.state.classifier.classify({
      method: 'GET',
      target,
      headers: { ...ANN, ...headers },
      peer: '127.0.0.1',
    })
    return admin.state.quotas.charge(request.charges).kind
  }
  const post = async (target, body, headers = {}) => {
    const all = { ...ANN, 'content-type': 'application/json', ...headers }
    const head = admin.state.classifier.classify({ method: 'POST', target, headers: all, peer: '127.0.0.1' })
    const request = (await head.unread?.withBody(Buffer.from(JSON.stringify(body)))) ?? head
    return admin.state.quotas.charge(request.charges).kind
  }
  return { ...admin, send, post }
}

test("an organisation's counters are read and reset, in every tier and override, and nobody else's", async () => {
  const { api, send } = await open()
  const own = [['/org'], ['/org', { 'x-plan': 'paid' }], ['/org', { 'x-user': 'vip' }], ['/routes/a'], ['/routes/b']]
  const others = [['/org', { 'x-org': 'beta' }], ['/account?user=acme']]
  for (const request of [...own, ...others, ['/org']]) send(...request)
  const { body } = await api('callers/org:acme')
  expect(body.balances.map(({ limit, remaining }) => `${limit} ${remaining}`).sort()).toEqual([
    'org 0',
    'org 1',
    'org 2',
    'routes 0',
    'routes 0',
  ])
  expect(body).toMatchObject({
    caller: 'org:acme',
    bans: [{ limit: 'org', endsInMs: 3_600_000 }],
    sharedLimits: [{ limit: 'models' }],
  })

  await api('callers/org:acme', { method: 'DELETE' })
  expect((await api('callers/org:acme')).body).toMatchObject({ balances: [], bans: [] })
  expect([...own, ...others].map((request) => send(...request))).toEqual([
    ...own.map(() => 'granted'),
    'exceeded',
    'exceeded',
  ])
})

test('a ban on any kind of key is shown and lifted by that key, as a person would type it', async () => {
  const { api, send, lines } = await open()
  for (const [limit, target, ...typed] of [
    ['account', '/account?user=zo%C3%AB%2B50%25@example.com', ' ZOË+50%@Example.com'],
    ['models', '/models?model=big', 'acme', 'big'],
    ['team', '/team', 'Équipe'],
    ['room', '/rooms/007', 'ann', '7'],
    ['address', '/address', '::ffff:127.0.0.1'],
    ['network', '/network', '127.0.9.9'],
    ['own', '/own', 'user:ann'],
    ['vendor', '/vendor'],
  ]) {
    const path = `limits/${limit}?${new URLSearchParams(typed.map((value) => ['key', value]))}`
    expect([send(target), send(target)]).toEqual(['granted', 'exceeded'])
    expect((await api(path)).body).toMatchObject({ balances: [{ limit, remaining: 0 }], bans: [{ limit }] })
    await api(path, { method: 'DELETE' })
    expect(send(target)).toBe('granted')
  }
  expect(JSON.stringify(lines)).not.toMatch(/example/i)
})

test("an organisation's counters for each model go with it, and those of its tiers stay apart", async () => {
  const { api, post } = await open()
  const chat = (model, headers) => post('/chat', { model }, headers)
  for (const model of ['big', 'big', 'small']) await chat(model)
  await chat('big', { 'x-plan': 'paid' })
  await chat('big', { 'x-org': 'beta' })
  const { balances, bans, sharedLimits } = (await api('callers/org:acme')).body
  expect(balances.map(({ remaining }) => remaining).sort()).toEqual([0, 0, 1])
  expect([bans, sharedLimits]).toMatchObject([[{ limit: 'tokens' }], [{ limit: 'models' }]])
  await api('callers/org:acme', { method: 'DELETE' })
  expect([await chat('big'), await chat('big', { 'x-org': 'beta' })]).toEqual(['granted', 'exceeded'])
})

test('a ban on a body field or a cookie is lifted by its value, as sent or decoded', async () => {
  const { api, post } = await open()
  const session = ['/session', {}, { cookie: 'a=1; sid=s%3AAb.c%2B' }]
  for (const [limit, request, ...typed] of [
    ['tokens', ['/chat', { model: 'GPT-4o' }], 'acme', 'gpt-4o'],
    ['login', ['/login', { user: 'Zoë' }], '127.0.0.0/24', 'ZOE '],
    ['session', session, 's%3AAb.c%2B'],
    ['session', session, 's:Ab.c+'],
  ]) {
    await post(...request)
    expect(await post(...request)).toBe('exceeded')
    await api(`limits/${limit}?${new URLSearchParams(typed.map((value) => ['key', value]))}`, { method: 'DELETE' })
    expect(await post(...request), limit).toBe('granted')
  }
})

test("a network's ban is named beside an address in it, and lifted by the network's id", async () => {
  const { api, send, observer, request } = await open()
  expect([send('/network'), send('/network')]).toEqual(['granted', 'exceeded'])
  observer.refused(request('GET /network'), overQuota('network'), 'id')
  expect((await api('callers/127.0.0.1')).body).toMatchObject({ bans: [], sharedLimits: [{ limit: 'network' }] })
  await api('callers/127.0.0.0/16', { method: 'DELETE' })
  expect(send('/network')).toBe('granted')
})

test('a key that cannot be right is an error', async () => {
  const { api } = await open()
  const paths = ['limits/nope?key=a', 'limits/models?key=a', 'limits/address?key=a', 'limits/team?key=', 'callers/org:']
  expect(await Promise.all(paths.map(async (path) => (await api(path)).body.detail))).toEqual([
    'The policy has no limit of that name.',
    'models counts by organisation and query parameter model. Give 2 values, in that order.',
    'Give an IP address.',
    'Give one value for each part of the key.',
    'Name an organisation.',
  ])
  expect((await (await startAdmin()).api('callers/org:acme')).status).toBe(404)
})
