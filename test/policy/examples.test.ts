import { generateKeyPairSync, hash } from 'node:crypto'
import { readdirSync, readFileSync } from 'node:fs'
import { SignJWT } from 'jose'
import { describe, expect, test } from 'vitest'
import { loadPolicy } from '../../src/policy/load.ts'
import { enforce, folderWith } from './harness.ts'

const { publicKey, privateKey } = generateKeyPairSync('ed25519')
const jwks = JSON.stringify({ keys: [publicKey.export({ format: 'jwk' })] })

const example = (name) =>
  enforce(
    loadPolicy(`config/examples/${name}.yaml`, {
      JWKS: folderWith({ 'jwks.json': jwks })('jwks.json'),
      LIVE_KEY_SHA256: hash('sha256', 'live'),
      SANDBOX_KEY_SHA256: hash('sha256', 'sandbox'),
      AUTH_PROXY: '192.0.2.1',
    }),
  )

async function signedIn(claims) {
  const token = new SignJWT({ iss: 'https://login.example.com/', aud: 'api', ...claims })
  return { authorization: `Bearer ${await token.setProtectedHeader({ alg: 'EdDSA' }).sign(privateKey)}` }
}

const MINUTE = 60_000

test.each(readdirSync('config/examples'))('%s is under 60 lines and has no warning', (name) => {
  expect(readFileSync(`config/examples/${name}`, 'utf8').split('\n').length).toBeLessThan(60)
  expect(loadPolicy(`config/examples/${name}`, {}).warnings).toEqual([])
})

test("the demo's shop", async () => {
  const { send, exhaust, classify } = enforce(loadPolicy('config/policy.yaml', {}))
  expect(await send('GET /')).toBe('ok')
  expect(await exhaust('GET /search?q=a', { 'x-api-key': 'demo-free-key' })).toEqual([30, 'free'])
  expect(await exhaust('GET /search?q=a', { 'x-api-key': 'demo-paid-key' })).toEqual([300, 'paid'])
  const classes = ['POST /checkout', 'GET /products/1', 'GET /recommendations', 'GET /reports/a'].map(
    (r) => classify(r).priority,
  )
  expect(classes).toEqual(['critical', 'interactive', 'background', 'bulk'])
  expect(await exhaust('POST /login', {}, { response: { status: 401 } })).toEqual([10, 'failed-logins'])
  expect(classify('GET /healthz').exempt).toBe(true)
})

describe('GitHub', () => {
  test('an hour holds 60, 5,000 or 15,000 calls, with 304s free and search apart', async () => {
    const { send, exhaust, clock } = example('github')
    for (let i = 0; i < 100; i++) expect(await send('GET /user', {}, { response: { status: 304 } })).toBe('ok')
    expect(await exhaust('GET /search/code')).toEqual([10, 'search'])
    expect(await exhaust('GET /user')).toEqual([60, 'anonymous'])
    const user = await signedIn({ sub: 'ann' })
    expect(await exhaust('GET /user', user, { everyMs: 100 })).toEqual([5000, 'user'])
    expect(await exhaust('GET /search/code', user)).toEqual([30, 'search'])
    expect(await exhaust('GET /user', await signedIn({ sub: 'e', plan: 'enterprise' }), { everyMs: 100 })).toEqual([
      15_000,
      'enterprise',
    ])
    clock.advance(60 * MINUTE)
    expect(await send('GET /user', user)).toBe('ok')
  })

  test('secondary limits: points, content, server time and concurrency', async () => {
    const { exhaust } = example('github')
    const as = (sub) => signedIn({ sub })
    expect(await exhaust('GET /repos/a/b', await as('a'))).toEqual([900, 'points'])
    expect(await exhaust('PATCH /repos/a/b/pulls', await as('a'))).toEqual([180, 'points'])
    expect(await exhaust('POST /repos/a/b/issues', await as('b'))).toEqual([80, 'content-minute'])
    expect(await exhaust('POST /repos/a/b/issues', await as('c'), { everyMs: 1000 })).toEqual([500, 'content-hour'])
    expect(await exhaust('GET /user', await as('d'), { response: { seconds: 10 } })).toEqual([9, 'server-time'])
    expect(await exhaust('GET /user', await as('e'), { response: null })).toEqual([100, 'concurrent'])
  })
})

describe('Stripe', () => {
  const [live, sandbox] = [{ authorization: 'Bearer live' }, { authorization: 'Bearer sandbox' }]
  const calls = [
    'GET /v1/balance',
    'GET /v1/charges/1',
    'GET /v1/customers/1',
    'GET /v1/invoices/1',
    'POST /v1/charges',
  ]
  const spread = (i) => calls[i % calls.length]

  test('limits for each account, endpoint and payment', async () => {
    const { send, exhaust, clock } = example('stripe')
    expect(await exhaust(spread, live)).toEqual([100, 'live'])
    expect(await exhaust(spread, sandbox)).toEqual([25, 'sandbox'])
    clock.advance(1000)
    expect(await exhaust('GET /v1/balance', live)).toEqual([25, 'endpoint'])
    expect(await exhaust('POST /v1/payment_intents/pi_1', live, { everyMs: 100 })).toEqual([1000, 'payment-updates'])
    expect(await send('POST /v1/payment_intents/pi_2', live)).toBe('ok')
  })

  test('sheds test traffic, then GETs, then POSTs, then critical calls', () => {
    const { classify } = example('stripe')
    const order = [
      ['POST /v1/charges', sandbox],
      ['GET /v1/other', live],
      ['POST /v1/other', live],
      ['POST /v1/charges', live],
    ]
    expect(order.map((call) => classify(...call).priority)).toEqual(['bulk', 'background', 'interactive', 'critical'])
  })
})

describe('Mastodon', () => {
  const token = (number) => ({ 'x-user-id': '1', authorization: `Bearer t${number}` })

  test('five minutes by the clock hold 300 calls a token, 1,500 a user and 300 an address', async () => {
    const { send, exhaust, clock } = example('mastodon')
    for (const number of [1, 2, 3, 4]) expect(await exhaust('GET /api/v1/x', token(number))).toEqual([300, 'token'])
    expect(await exhaust('GET /api/v1/x', token(5))).toEqual([300, 'user,token'])
    expect(await send('GET /api/v1/x', token(6))).toBe('user')
    expect(await exhaust('GET /api/v1/x')).toEqual([300, 'anonymous'])
    clock.advance(4 * MINUTE - 1)
    expect(await send('GET /api/v1/x', token(1))).toBe('user,token')
    clock.advance(1)
    expect(await send('GET /api/v1/x', token(1))).toBe('ok')
  })

  test('uploads, deletes with unboosts, and sign-ups', async () => {
    const { exhaust } = example('mastodon')
    const undo = (i) => (i % 2 ? `DELETE /api/v1/statuses/${i}` : `POST /api/v1/statuses/${i}/unreblog`)
    expect(await exhaust('POST /api/v2/media', token(1))).toEqual([30, 'uploads'])
    expect(await exhaust(undo, token(1))).toEqual([30, 'deletes'])
    expect(await exhaust('POST /api/v1/accounts', token(1))).toEqual([5, 'sign-ups'])
    expect(await exhaust('POST /api/v1/accounts')).toEqual([0, 'sign-ups'])
  })
})

describe('an LLM API', () => {
  const chat = 'POST /v1/chat/completions'
  const member = async (org, sub = 'a') => ({ ...(await signedIn({ sub, org })), 'content-type': 'application/json' })
  const using = (model, input, output) => ({
    body: JSON.stringify({ model }),
    response: { body: { usage: { input_tokens: input, output_tokens: output } } },
  })

  test('requests and tokens are counted for each organisation and model, from the response', async () => {
    const { send, exhaust } = example('llm')
    expect(await send(chat)).toBe('denied by anonymous')
    expect(await exhaust(chat, await member('x'), using('small', 1, 1))).toEqual([1000, 'requests'])
    expect(await send(chat, await member('x', 'b'), using('small', 1, 1))).toBe('requests')
    expect(await exhaust(chat, await member('x'), using('medium', 100_000, 1))).toEqual([20, 'input-tokens'])
    const responses = await exhaust('POST /v1/responses', await member('y'), using('small', 1, 10_000))
    expect(responses).toEqual([40, 'output-tokens'])
  })

  test('the large models share a smaller limit', async () => {
    const { send, exhaust } = example('llm')
    const headers = await member('x')
    expect(await exhaust(chat, headers, using('large', 15_000, 5000))).toEqual([10, 'large-models'])
    expect(await send(chat, headers, using('large-2030-01', 1, 1))).toBe('large-models')
    expect(await send(chat, headers, using('small', 1, 1))).toBe('ok')
  })

  test('the monthly cap covers every model, and ends with the calendar month', async () => {
    const { send, exhaust, clock } = example('llm')
    const headers = await member('x')
    expect(await exhaust(chat, headers, { ...using('small', 2e6, 0), everyMs: MINUTE })).toEqual([
      250,
      'monthly-tokens',
    ])
    clock.advance(Date.UTC(2030, 1, 1) - clock.unixMs() - 1)
    expect(await send(chat, headers, using('medium', 1, 1))).toBe('monthly-tokens')
    clock.advance(1)
    expect(await send(chat, headers, using('medium', 1, 1))).toBe('ok')
  })
})

const JSON_TYPE = { 'content-type': 'application/json' }

async function outcomeOf({ classify }, request, message) {
  const { priority, cost } = await classify(request, JSON_TYPE).unread.withBody(Buffer.from(JSON.stringify(message)))
  return `${priority} ${cost}`
}

test('a GraphQL API sheds reports first, and counts each alias of login', async () => {
  const api = example('graphql')
  const queries = [
    'mutation { checkout }',
    '{ product }',
    '{ __schema { types { name } } }',
    '{ checkout salesReport }',
  ]
  expect(await Promise.all(queries.map((query) => outcomeOf(api, 'POST /graphql', { query })))).toEqual([
    ...['critical 1', 'interactive 1', 'background 5', 'bulk 51'],
  ])
  const sending = (query, more = {}) =>
    api.exhaust('POST /graphql', JSON_TYPE, { body: JSON.stringify({ query }), ...more })
  expect(await sending('mutation { a: login b: login }')).toEqual([5, 'logins'])
  expect(await sending('{ salesReport }', { response: null })).toEqual([2, 'reports'])
})

test('an MCP server keeps sessions alive, and limits each tool apart', async () => {
  const server = example('mcp')
  const call = (name) => ({ jsonrpc: '2.0', id: 1, method: 'tools/call', params: { name, arguments: { name: 'x' } } })
  const messages = [{ method: 'notifications/cancelled' }, { method: 'tools/list' }, call('add'), call('export_csv')]
  expect(await Promise.all([...messages, messages].map((message) => outcomeOf(server, 'POST /mcp', message)))).toEqual([
    ...['critical 1', 'interactive 1', 'interactive 10', 'bulk 100', 'bulk 112'],
  ])
  const sending = (message, more = {}) =>
    server.exhaust('POST /mcp', JSON_TYPE, { body: JSON.stringify(message), ...more })
  expect(await sending(call('add'))).toEqual([60, 'each-tool'])
  expect(await sending(call('search'), { response: null })).toEqual([4, 'at-once'])
  expect(await sending({ method: 'initialize' })).toEqual([30, 'sessions'])
})
