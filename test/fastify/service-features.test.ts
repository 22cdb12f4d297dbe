// The plugin beside the rest of Fastify: contexts, router options, payloads, `inject` and other plugins.
import { once } from 'node:events'
import { createReadStream } from 'node:fs'
import { PassThrough } from 'node:stream'
import { text } from 'node:stream/consumers'
import rateLimit from '@fastify/rate-limit'
import websocket from '@fastify/websocket'
import Fastify from 'fastify'
import { expect, onTestFinished, test } from 'vitest'
import spillway from '../../src/index.ts'
import { gatewayWith } from '../support/gateway.ts'
import { begin, eventually, rawClient, send, statuses, upstreamWith } from '../support/gateway-http.ts'
import { serviceWith } from '../support/service.ts'

const HUNDRED = { limits: { a: { rate: '100/day' } } }

function application() {
  const app = Fastify()
  onTestFinished(() => app.close())
  return app
}

const here = (app) => app.register(spillway, { policy: {} })
const inChild = (app) => app.register(async (child) => void here(child))

test.each([
  ['twice', here, here],
  ['in a context and then its child', here, inChild],
  ['in a context and then its parent', inChild, here],
])('registering it %s fails the start', async (_, first, second) => {
  await expect(second(first(application())).ready()).rejects.toThrow('Spillway is already registered')
})

test('sibling contexts have a policy each, and forward under their prefixes with redirects unchanged', async () => {
  const upstream = await upstreamWith((_, outgoing) => outgoing.writeHead(302, { location: '/a/next' }).end())
  const app = application()
  const routes = []
  app.addHook('onRoute', (route) => void routes.push(route))
  for (const [prefix, rate] of Object.entries({ '/a': '9/min', '/b': 'deny' })) {
    const policy = { upstream: upstream.url, limits: { a: { rate } } }
    app.register(async (child) => void child.register(spillway, { policy }), { prefix })
  }
  expect((await app.inject('/a/1')).headers.location).toBe('/a/next')
  expect((await app.inject('/b/1')).statusCode).toBe(403)
  // What @fastify/swagger reads.
  expect(routes.map(({ schema }) => schema?.hide)).toEqual([true, true])
})

test('a route costs the same however the router was led to it', async () => {
  const endpoints = [{ match: ['/search', '/{language}/feed', '/users/{id}'], cost: 5 }]
  const addRoutes = (app) => {
    for (const path of ['/search', '/:language/feed', '/users/:id']) app.get(path, (request) => request.spillway.cost)
  }
  const fastify = { routerOptions: { useSemicolonDelimiter: true } }
  const { url } = await serviceWith({ endpoints }, addRoutes, { fastify })
  for (const path of ['/search;a/b', '//feed', '/users/?a=/'])
    expect([path, (await send(url, path)).text]).toEqual([path, '5'])
})

test('an upstream that starts its query at a semicolon cannot be reached around a limit', async () => {
  const upstream = Fastify({ routerOptions: { useSemicolonDelimiter: true } })
  onTestFinished(() => upstream.close())
  upstream.get('/search', () => 'searched').get('/report', ({ query }) => `${query.size} report`)
  const origin = await upstream.listen({ host: '127.0.0.1', port: 0 })
  const { url } = await gatewayWith(`upstream: ${origin}
limits:
  search: { match: /search, rate: deny }
  report: { match: /report, when: { query.size: full }, rate: deny }`)
  const [search, report] = ['/search;a/b', '/report;a&size=full']
  expect([(await send(origin, search)).text, (await send(origin, report)).text]).toEqual(['searched', 'full report'])
  expect(await statuses(url, search, report, '/report;size=small')).toEqual([403, 403, 200])
})

test("an error handler can turn a stream's failure into a 404", async () => {
  const { url } = await serviceWith(HUNDRED, (app) => {
    app.setErrorHandler((_error, _request, reply) => void reply.callNotFound())
    app.get('/', (_, reply) => reply.send(createReadStream(new URL('absent', import.meta.url))))
  })
  expect(await statuses(url, '/')).toEqual([404])
})

test('a request that times out before its turn costs nothing', async () => {
  const ends = []
  const addRoutes = (app) => {
    app.get('/hangs', { handlerTimeout: 50 }, () => new Promise((end) => ends.push(end)))
    app.get('/', () => 'ok')
  }
  const policy = {
    limits: {
      paced: { match: '/hangs', algorithm: 'leaky-bucket', rate: '6/min', maxDelay: '1min' },
      ...HUNDRED.limits,
    },
  }
  const { url } = await serviceWith(policy, addRoutes)
  expect(await statuses(url, '/hangs', '/hangs', '/hangs')).toEqual([503, 503, 503])
  expect(ends.length).toBeLessThan(2)
  expect((await send(url)).headers.ratelimit).toContain(`r=${99 - ends.length};`)
})

test.each(['body', 'header'])('a limit settles by the %s of a web Response', async (part) => {
  const limits = { used: { rate: '1000/day', cost: { reserve: 1, actual: `${part}.used` } } }
  const { url } = await serviceWith({ limits }, (app) => {
    app.get('/response', () => Response.json({ used: 10 }, { status: 201, headers: { used: '10' } }))
  })
  expect(await send(url, '/response')).toMatchObject({ status: 201, text: '{"used":10}' })
  expect((await send(url)).headers.ratelimit).toContain('r=989;')
})

test('events that begin after a wait, and an upload that the handler reads, hold no slot', async () => {
  const { url, metric } = await serviceWith(HUNDRED, (app) => {
    app.addContentTypeParser('*', (_request, _payload, done) => done(null))
    app.post('/upload', (request) => text(request.raw))
    app.get('/events', (_, reply) => void setTimeout(() => reply.hijack().raw.write('data: 1\n\n'), 20))
  })
  const gauges = async () => [await metric('spillway_streams'), await metric('spillway_in_flight')]
  const upload = begin(url, '/upload', { method: 'POST', headers: { 'content-type': 'image/png' } })
  upload.write('a')
  const events = begin(url, '/events').end()
  await eventually(gauges).toEqual([2, 0])
  events.destroy()
  expect((await upload.end('b').answer()).text).toBe('ab')
  await eventually(gauges).toEqual([0, 0])
})

test('over maxStreams a stream is shed, unserved if it was asked for, and others pass', async () => {
  const type = { 'content-type': 'text/event-stream' }
  const opened = []
  let cancelled = false
  const { url, metric } = await serviceWith({ server: { maxStreams: 1 }, ...HUNDRED }, async (app) => {
    await app.register(websocket)
    app.get('/socket', { websocket: true }, (socket) => opened.push(socket))
    app.get('/events', async (_, reply) => {
      opened.push(new PassThrough())
      opened.at(-1).write('data: 1\n\n')
      reply.headers(type)
      return opened.at(-1)
    })
    app.get('/web', () => new Response(new ReadableStream({ cancel: () => (cancelled = true) }), { headers: type }))
    app.get('/raw', (_, reply) => void reply.hijack().raw.writeHead(200, type).write('data: 1\n\n'))
    app.get('/download', (_, { raw }) => void raw.write('a', () => setTimeout(() => raw.end('b'), 20)))
  })
  const asking = { headers: { accept: 'text/event-stream' } }
  const first = begin(url, '/events', asking).end()
  await first.response
  const left = async () => /r=(\d+)/.exec((await send(url, '/absent')).headers.ratelimit)[1]

  expect((await begin(url, '/events', asking).end().response).statusCode).toBe(503)
  const handshake = 'GET /socket HTTP/1.1\r\nHost: a\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n'
  expect(await (await rawClient(url, handshake)).ended).toMatch(/^HTTP\/1.1 503/)
  expect([opened.length, await left()]).toEqual([1, '98'])

  for (const path of ['/events', '/web']) expect((await send(url, path)).json().status).toBe(503)
  await expect(send(url, '/raw')).rejects.toThrow('aborted')
  expect([opened[1].destroyed, cancelled, await left()]).toEqual([true, true, '94'])
  expect((await send(url, '/download')).text).toBe('ab')

  first.destroy()
  await eventually(() => metric('spillway_streams')).toBe(0)
  expect([await metric('spillway_in_flight'), (await begin(url, '/events').end().response).statusCode]).toEqual([
    0, 200,
  ])
})

test("the application's own tighter limit stays visible", async () => {
  const { url } = await serviceWith(HUNDRED, async (app) => {
    await app.register(rateLimit, { max: 1 })
    app.get('/', () => 'ok')
  })
  for (const status of [200, 429])
    expect(await send(url)).toMatchObject({ status, headers: { 'x-ratelimit-remaining': '0' } })
})

test('with @fastify/websocket, injectWS works, and a refused handshake is closed', async () => {
  const { app, url } = await serviceWith({ limits: { a: { per: 'all', rate: '1/min' } } }, async (app) => {
    await app.register(websocket)
    app.get('/', { websocket: true }, (socket) => socket.on('message', (message) => socket.send(message)))
  })
  const socket = await app.injectWS('/')
  socket.send('hello')
  expect(`${(await once(socket, 'message'))[0]}`).toBe('hello')
  socket.terminate()
  const client = await rawClient(url, 'GET / HTTP/1.1\r\nHost: a\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n')
  expect(await client.ended).toMatch(/^HTTP\/1.1 429/)
})

test('an injected request fails when the upstream breaks off its answer', async () => {
  const upstream = await upstreamWith((_, outgoing) => outgoing.write('begun', () => outgoing.destroy()))
  const { app } = await serviceWith({ upstream: upstream.url }, () => {})
  await expect(app.inject('/')).rejects.toThrow('destroyed')
})

test("a client's Connection header cannot remove a header that a hook has set", async () => {
  const upstream = await upstreamWith()
  const before = (app) => app.addHook('onRequest', async ({ headers }) => void Object.assign(headers, { user: 'ann' }))
  const { url } = await serviceWith({ upstream: upstream.url }, () => {}, { before })
  await send(url, '/', { headers: { connection: 'user' } })
  expect(upstream.seen[0].headers.user).toBe('ann')
})
