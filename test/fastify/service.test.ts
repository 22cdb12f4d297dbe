import { AsyncLocalStorage } from 'node:async_hooks'
import { once } from 'node:events'
import { writeFileSync } from 'node:fs'
import { connect } from 'node:http2'
import { join } from 'node:path'
import { PassThrough } from 'node:stream'
import { text } from 'node:stream/consumers'
import Fastify from 'fastify'
import { expect, onTestFinished, test } from 'vitest'
import spillway from '../../src/index.ts'
import { folderWith } from '../support/gateway.ts'
import { begin, eventually, send, statuses, upstreamWith } from '../support/gateway-http.ts'
import { serviceWith } from '../support/service.ts'

test("an application's routes get the policy's quotas, and see the decision", async () => {
  const app = Fastify()
  onTestFinished(() => app.close())
  app.get('/before', () => 'ok')
  await app.register(spillway, {
    policy: {
      tiers: { anonymous: { rate: '6/min' } },
      endpoints: [{ match: 'GET /search', cost: 5, priority: 'bulk' }],
    },
  })
  app.register(async (child) => child.get('/search', (request) => request.spillway))

  const first = await app.inject('/search')
  expect(first.json()).toEqual({ caller: 'ip:127.0.0.1', tier: 'anonymous', priority: 'bulk', cost: 5 })
  expect(first.headers.ratelimit).toMatch(/^"anonymous";r=1;/)
  const refused = await app.inject('/search')
  expect([refused.statusCode, refused.headers['content-type']]).toEqual([429, 'application/problem+json'])
  expect(Number(refused.headers['retry-after'])).toBeGreaterThan(30)
  expect([(await app.inject('/before')).statusCode, (await app.inject('/none')).statusCode]).toEqual([200, 429])
  expect(app.spillway.adminUrl).toBeUndefined()
})

test.each([
  [{}, /policy option must be the path/],
  [{ policy: 'absent.yaml' }, /absent.yaml:1:1: cannot read the policy/],
  [{ policy: new URL('file:///absent.yaml') }, /^\/absent.yaml:1:1: cannot read the policy/],
  [{ policy: '' }, /policy option must be the path/],
  [{ policy: { tiers: { anonymous: { rate: 'fast' } } } }, /^policy.tiers.anonymous.rate: invalid rate/],
  [{ policy: { endpoints: [{ match: '/a' }, { match: '/b', cost: -1 }] } }, /^policy.endpoints\[1].cost: invalid/],
  [{ policy: { limts: {} } }, /^policy.limts: unknown key/],
  [{ policy: { limits: {} }, admin: '9901' }, /admin option is not an address/],
])('the options %j fail the start with their cause', async (options, cause) => {
  await expect(Fastify().register(spillway, options).ready()).rejects.toThrow(cause)
})

test('a policy file is reloaded, a bad or empty one leaves it running, and the admin port follows the application', async () => {
  const path = join(folderWith({ 'policy.yaml': 'tiers: { anonymous: { rate: 100/min } }' }), 'policy.yaml')
  const { app, url, metric } = await serviceWith(path, (app) => app.get('/', () => 'ok'))
  expect(await statuses(url, '/')).toEqual([200])
  expect(await metric('spillway_requests_total', { upstream: '(self)', outcome: 'served' })).toBe(1)
  expect((await fetch(`${app.spillway.adminUrl}/readyz`)).status).toBe(200)

  writeFileSync(path, 'tiers: { anonymous: { rate: deny } }')
  await eventually(() => statuses(url, '/')).toEqual([403])
  for (const unusable of ['', 'tiers: 3', 'upstream: http://127.0.0.1:1']) {
    writeFileSync(path, unusable)
    expect([await app.spillway.reload(), ...(await statuses(url, '/'))]).toEqual([false, 403])
  }
  await app.close()
  await expect(fetch(`${app.spillway.adminUrl}/healthz`)).rejects.toThrow()
})

test('with an upstream, the rest is forwarded, and the application still parses its own bodies', async () => {
  const upstream = await upstreamWith()
  const { url, metric } = await serviceWith({ upstream: upstream.url }, (app) => {
    app.post('/own', (request) => ({ got: request.body }))
  })
  const post = { method: 'POST', headers: { 'content-type': 'application/json' }, body: '{ "a":  1 }' }
  expect((await send(url, '/own', post)).json()).toEqual({ got: { a: 1 } })
  expect((await send(url, '/other?b=%20', post)).text).toBe('ok')
  expect(upstream.seen.map(({ url, body }) => [url, `${body}`])).toEqual([['/other?b=%20', post.body]])
  for (const name of ['(self)', 'default']) expect(await metric('spillway_requests_total', { upstream: name })).toBe(1)
})

test('with only named upstreams, a request that none takes is not found', async () => {
  const upstream = await upstreamWith()
  const policy = { upstreams: { old: upstream.url }, endpoints: [{ match: '/old/**', upstream: 'old' }] }
  const { url, metric } = await serviceWith(policy, () => {})
  expect(await statuses(url, '/old/a', '/new')).toEqual([200, 404])
  expect(await metric('spillway_in_flight')).toBe(0)
})

test('a limit settles by the status and the body that a handler gives, whole or streamed', async () => {
  const limits = {
    logins: { match: '/login', rate: '2/min', count: [401] },
    used: {
      match: '/work/*',
      rate: '100/min',
      algorithm: 'fixed-window',
      align: 'caller',
      cost: { reserve: 1, actual: 'body.used' },
    },
  }
  const { url } = await serviceWith({ limits }, (app) => {
    app.get('/login', (request, reply) => reply.code(request.query.ok ? 200 : 401).send())
    app.get('/work/whole', () => ({ used: 10 }))
    app.get('/work/streamed', (_, reply) => reply.type('application/json').send(new PassThrough().end('{"used":20}')))
  })
  const good = '/login?ok=1'
  expect(await statuses(url, good, good, good, '/login', '/login', good)).toEqual([200, 200, 200, 401, 401, 429])
  await statuses(url, '/work/whole', '/work/streamed')
  expect((await send(url, '/work/whole')).headers.ratelimit).toMatch(/r=69;/)
})

test('however a request ends, it gives back its slot and its lease', async () => {
  const started = []
  const { url, metric } = await serviceWith({ limits: { open: { concurrent: 1 } } }, (app) => {
    app.get('/', () => 'ok')
    app.get('/throws', () => Promise.reject(new Error('planted')))
    app.post('/invalid', { schema: { body: { type: 'object', required: ['a'] } } }, () => 'ok')
    app.get('/hijacks', (_, reply) => void reply.hijack().raw.end('ok'))
    app.get('/events', (_, reply) => void reply.hijack().raw.writeHead(200).write('data: 1\n\n'))
    app.get('/hangs', () => new Promise(() => started.push(1)))
  })
  const invalid = ['/invalid', { method: 'POST' }]
  expect(await statuses(url, '/throws', invalid, '/hijacks', '/none', '/')).toEqual([500, 400, 200, 404, 200])

  const events = begin(url, '/events').end()
  await events.response
  await eventually(async () => [await metric('spillway_streams'), await metric('spillway_in_flight')]).toEqual([1, 0])
  expect(await statuses(url, '/')).toEqual([429])
  events.destroy()
  await eventually(() => statuses(url, '/')).toEqual([200])

  const hanging = begin(url, '/hangs').end()
  await eventually(() => started).toHaveLength(1)
  hanging.destroy()
  await eventually(() => statuses(url, '/')).toEqual([200])
  for (const gauge of ['in_flight', 'streams']) await eventually(() => metric(`spillway_${gauge}`)).toBe(0)
})

test('requests wait for the event loop by class, and each resumes in its own async context', async () => {
  const storage = new AsyncLocalStorage()
  const started = []
  const before = (app) => app.addHook('onRequest', (request, _, done) => storage.run(request.url, done))
  const handler = (request) => started.push({ url: request.url, own: storage.getStore() })
  const policy = { endpoints: [{ match: '/critical', priority: 'critical' }] }
  const { app } = await serviceWith(policy, (app) => app.get('/*', handler), { before })

  const urls = [...Array.from({ length: 10 }, (_, index) => `/other?${index}`), '/critical']
  await Promise.all(urls.map((url) => app.inject(url)))
  expect([started.length, started[1].url]).toEqual([urls.length, '/critical'])
  expect(started.filter(({ url, own }) => url !== own)).toEqual([])
})

test('a made-up preflight pays for a handler that would run, and a real one is free', async () => {
  const { url } = await serviceWith({ tiers: { anonymous: { rate: '1/min' } } }, (app) => {
    app.all('/any', () => 'ran')
    app.options('/cors', (_, reply) => reply.code(204).send())
  })
  const preflight = {
    method: 'OPTIONS',
    headers: { origin: 'https://a.example', 'access-control-request-method': 'POST' },
  }
  expect(await statuses(url, ['/any', preflight], ['/any', preflight], ['/cors', preflight])).toEqual([200, 429, 204])
})

test('under HTTP/2 each stream is a request of its own', async () => {
  const started = []
  const policy = { limits: { open: { concurrent: 1 } }, endpoints: [{ match: '/', host: '127.0.0.1', cost: 7 }] }
  const addRoutes = (app) => {
    app.get('/', (request) => `${request.spillway.cost}`)
    app.get('/hangs', () => new Promise(() => started.push(1)))
  }
  const session = connect((await serviceWith(policy, addRoutes, { fastify: { http2: true } })).url)
  onTestFinished(() => session.destroy())
  const get = async () => {
    const stream = session.request({ ':path': '/' })
    const [headers] = await once(stream, 'response')
    return [headers[':status'], await text(stream)]
  }
  const hanging = session.request({ ':path': '/hangs' })
  await eventually(() => started).toHaveLength(1)
  expect((await get())[0]).toBe(429)
  hanging.close(8)
  await eventually(get).toEqual([200, '7'])
})
