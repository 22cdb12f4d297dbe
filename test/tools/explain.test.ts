import { once } from 'node:events'
import { createServer } from 'node:http'
import { exportJWK, generateKeyPair, SignJWT } from 'jose'
import { expect, onTestFinished, test } from 'vitest'
import { explain } from '../../src/cli/tools/explanation.ts'
import { jsonLine, policyOf, replayed } from './support.ts'

const POLICY = `
callers:
  - apiKey: { header: x-api-key, keys: [{ id: acme, tier: paid, org: inc, key: acme-key }] }
  - header: { from: [10.0.0.0/8], id: x-user }
tiers:
  anonymous: { rate: 60/min, maxPriority: background }
  paid: { rate: 600/min }
endpoints:
  - { match: GET /healthz, exempt: true }
  - { match: GET /search, cost: 20 }
limits:
  trial: { per: org, rate: 5/s, cost: 1, shadow: true }
  closed: { match: /admin, rate: deny }
overrides:
  acme: { paid: { rate: 900/min } }`

const explained = (target, headers = {}, { method = 'GET', policy = POLICY } = {}) =>
  explain(policyOf(policy), { method, target, headers, peer: '192.0.2.1' })

test('every part of the answer has its line, an override included', async () => {
  expect(await explained('/Search/?q=1', { 'x-api-key': 'acme-key' })).toEqual({
    caller: { id: 'apiKey:acme', org: 'inc', line: 3 },
    address: '192.0.2.1',
    tier: { name: 'paid', line: 7 },
    endpoint: { name: 'GET /search', line: 10 },
    upstream: 'default',
    timeoutMs: 30_000,
    priority: 'interactive',
    exempt: false,
    cost: 20,
    limits: [
      { name: 'paid', line: 15, allowance: '900/min', per: 'caller', cost: 20, denied: false, shadow: false },
      { name: 'trial', line: 12, allowance: '5/s', per: 'organisation', cost: 1, denied: false, shadow: true },
    ],
    notes: [],
  })
})

test('exempt, denied, preflight and malformed requests', async () => {
  expect(await explained('/healthz')).toMatchObject({ exempt: true, cost: 0, limits: [] })
  expect((await explained('/admin')).limits[0]).toMatchObject({ name: 'closed', denied: true, line: 13 })
  const cors = { origin: 'https://a.test', 'access-control-request-method': 'GET' }
  expect((await explained('/search', cors, { method: 'OPTIONS' })).limits).toMatchObject([{ name: 'cors-preflight' }])
  expect(await explained('/a/../b')).toMatchObject({ kind: 'malformed' })
})

test.each([
  ['/search', {}, 'tier anonymous is at most background (line 6)'],
  ['/search', { 'x-api-key': 'wrong' }, 'the key is not listed (line 3)'],
  ['/search', { 'x-user': 'ann' }, 'believed only from'],
  ['/search', { 'x-forwarded-for': '198.51.100.1' }, 'not in trustedProxies'],
  ['/search', { 'x-api-key': 'acme-key', 'x-priority': 'critical' }, 'x-priority has no effect'],
  ['/search', { 'x-priority': 'bulk' }, 'asks for another class'],
  ['/HEALTHZ', {}, 'it is not exempt'],
])('%s with %j has a note', async (target, headers, note) => {
  expect((await explained(target, headers)).notes).toContainEqual(expect.stringContaining(note))
})

test('a JWKS is fetched only to explain a token, and never for a replay', async () => {
  const { publicKey, privateKey } = await generateKeyPair('ES256')
  const keys = [await exportJWK(publicKey)]
  let [fetches, status] = [0, 200]
  const server = createServer((_, response) => {
    fetches++
    response.writeHead(status).end(JSON.stringify({ keys }))
  })
  await once(server.listen(0, '127.0.0.1'), 'listening')
  onTestFinished(() => void server.close())
  const policy = `callers: [{ jwt: { jwks: "http://127.0.0.1:${server.address().port}/", issuer: i, audience: a } }]`
  const token = await new SignJWT({ sub: 'ann', iss: 'i', aud: 'a' })
    .setProtectedHeader({ alg: 'ES256' })
    .sign(privateKey)
  const headers = { authorization: `Bearer ${token}` }

  await explained('/', {}, { policy })
  expect((await replayed(policy, [jsonLine(headers)])).unexercised[0].reason).toContain('does not fetch a JWKS')
  expect((await explained('/', headers, { policy })).caller.id).toBe('jwt:ann')
  expect(fetches).toBe(1)
  status = 500
  expect((await explained('/', headers, { policy })).notes[0]).toContain('cannot fetch the JWKS')
})

test.each([
  [undefined, 1, /taken to be empty/],
  ['[{"method":"call"},{"method":"secret"}]', 11, /counts as 2 calls/],
  ['[{"method":"call"},{"method":"call"}]', 20, /more than l can hold/],
  ['{"method":"secret"', 10, /not valid JSON, so it has the dearest cost/],
  ['{"method":"secret","method":"call"}', 10, /a field that is repeated/],
])('the body %s costs %i, with a note that repeats none of it', async (body, cost, note) => {
  const policy = policyOf(
    'endpoints: [{ match: /, when: { body.method: call }, cost: 10 }]\nlimits: { l: { rate: 15/s } }',
  )
  const facts = { method: 'POST', target: '/', headers: { 'content-type': 'application/json' }, peer: '192.0.2.1' }
  const explanation = await explain(policy, facts, body && Buffer.from(body))
  expect([explanation.cost, explanation.notes.join()]).toEqual([cost, expect.stringMatching(note)])
  expect(JSON.stringify(explanation)).not.toContain('secret')
})
