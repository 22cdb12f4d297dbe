import { AsyncLocalStorage } from 'node:async_hooks'
import { once } from 'node:events'
import { gunzipSync, gzipSync } from 'node:zlib'
import compress from '@fastify/compress'
import cors from '@fastify/cors'
import jwt from '@fastify/jwt'
import { FastifyOtelInstrumentation } from '@fastify/otel'
import rateLimit from '@fastify/rate-limit'
import { InMemorySpanExporter, NodeTracerProvider, SimpleSpanProcessor } from '@opentelemetry/sdk-trace-node'
import { SignJWT } from 'jose'
import { describe, expect, test } from 'vitest'
import { WebSocket, WebSocketServer } from 'ws'
import { gatewayWith } from '../support/gateway.ts'
import { answerOk, begin, eventually, holdingUpstream, send, statuses, upstreamWith } from '../support/gateway-http.ts'

async function gatewayOf(plugin, policy = '', handle = answerOk) {
  const upstream = await upstreamWith(handle)
  return { upstream, ...(await gatewayWith(`upstream: ${upstream.url}\n${policy}`, { plugins: [plugin] })) }
}

const HOOKS = ['onRequest', 'preParsing', 'preValidation', 'preHandler', 'onSend', 'onResponse']

test('hooks see the real request and the real answer, forwarded or refused', async () => {
  const seen = []
  const plugin = async (app) => {
    for (const hook of HOOKS) app.addHook(hook, async () => void seen.push(hook))
    app.addHook('preHandler', async (request) => {
      request.headers['x-added'] = `${request.id} ${request.url} ${request.query.q} ${request.spillway.cost}`
    })
    app.addHook('onSend', async (_, reply) => void reply.header('x-status', reply.statusCode))
  }
  const policy = 'endpoints: [{ match: /a/**, cost: 3 }]\nlimits: { a: { rate: 3/min } }'
  const { url, upstream } = await gatewayOf(plugin, policy, (_, outgoing) => outgoing.writeHead(201).end('made'))

  const { headers, text } = await send(url, '/a/b?q=1')
  expect([headers['x-status'], text]).toEqual(['201', 'made'])
  expect(upstream.seen[0].headers['x-added']).toBe(`${headers['x-request-id']} /a/b?q=1 1 3`)
  await eventually(() => seen).toEqual(HOOKS)
  seen.length = 0
  expect((await send(url, '/a/b')).headers).toMatchObject({ 'x-status': '429', 'retry-after': expect.any(String) })
  await eventually(() => seen).toEqual(['onRequest', 'onSend', 'onResponse'])
})

test('no spelling of a request passes a hook by', async () => {
  const { url, upstream } = await gatewayOf(async (app) => {
    app.addHook('preHandler', async (request, reply) => (request.headers.pass ? undefined : reply.code(401).send()))
  })
  const odd = [
    ['/%zz', {}],
    ['//a%5Cb', {}],
    ['/a', { method: 'PROPFIND', body: 'b' }],
    ['/a', { method: 'POST', body: 'b', headers: { 'content-type': 'no type' } }],
  ]
  expect(await statuses(url, ...odd)).toEqual([401, 401, 401, 401])
  for (const [path, options] of odd) await send(url, path, { ...options, headers: { ...options.headers, pass: 1 } })
  expect(upstream.seen.map(({ url }) => url)).toEqual(odd.map(([path]) => path))
  expect(upstream.seen.at(-1).headers['content-type']).toBe('no type')
})

test("the upstream gets a hook's headers, whatever the client sends", async () => {
  const { url, upstream } = await gatewayOf(async (app) => {
    app.addHook('preHandler', async (request) => {
      request.headers['x-user'] = 'ann'
      request.headers = { 'x-url': request.url }
    })
  })
  await send(url, '/a', { method: 'POST', body: 'b', headers: { 'content-type': 'no type', 'x-user': 'root' } })
  await send(url, '/a', { headers: { connection: 'X-User, x-hop', 'x-user': 'ann', 'x-hop': '1' } })
  await send(url, 'http://shop.example/a')
  const told = upstream.seen.map(({ headers }) => [headers['x-user'], headers['x-url'], headers['x-hop']])
  expect(told).toEqual(Array(3).fill(['ann', '/a', undefined]))
})

test("a plugin's refusal keeps its status and its headers", async () => {
  const { url } = await gatewayOf(async (app) => {
    await app.register(rateLimit, { max: 0 })
    // As @fastify/under-pressure does.
    app.addHook('onRequest', async (request, reply) => {
      if (request.url !== '/busy') return
      reply.header('retry-after', 10)
      throw Object.assign(new Error('planted'), { statusCode: 503 })
    })
  })
  expect(await send(url)).toMatchObject({ status: 429, headers: { 'retry-after': '60' } })
  const busy = await send(url, '/busy')
  expect([busy.status, busy.headers['retry-after'], busy.text.includes('planted')]).toEqual([503, '10', false])
})

test('@fastify/cors answers preflights, and lets a page read answers and refusals', async () => {
  const { url, upstream } = await gatewayOf(
    (app) => app.register(cors, { origin: [/\.example$/] }),
    'limits: { a: { rate: 1/min } }',
    (_, outgoing) => outgoing.writeHead(200, { vary: 'Cookie' }).end(),
  )
  const origin = 'https://a.example'
  const preflight = { method: 'OPTIONS', headers: { origin, 'access-control-request-method': 'PUT' } }
  const answers = [await send(url, '/', preflight)]
  for (const _ of [1, 2]) answers.push(await send(url, '/', { headers: { origin } }))
  expect(answers.map(({ status }) => status)).toEqual([204, 200, 429])
  for (const { headers } of answers) expect(headers['access-control-allow-origin']).toBe(origin)
  expect(answers[1].headers.vary).toBe('Origin, Cookie')
  expect(upstream.seen).toHaveLength(1)
})

test('@fastify/jwt names the caller through a request source, and the upstream is told', async () => {
  const secret = 'a secret that only this test knows'
  const plugin = async (app) => {
    await app.register(jwt, { secret })
    app.addHook('onRequest', (request) => request.jwtVerify().then(undefined, () => {}))
  }
  const { url, upstream } = await gatewayOf(
    plugin,
    `callers: [{ request: { id: user.sub, tier: user.plan, org: user.org } }]
tiers: { anonymous: { rate: deny }, paid: { rate: 1/min } }`,
  )
  const as = async (sub) => {
    const token = new SignJWT({ sub, plan: 'paid', org: 'acme' }).setProtectedHeader({ alg: 'HS256' })
    const forged = { 'x-spillway-caller': 'root', x_spillway_tier: 'root' }
    return ['/', { headers: { ...forged, authorization: `Bearer ${await token.sign(Buffer.from(secret))}` } }]
  }
  expect(await statuses(url, '/', await as('ann'), await as('ann'), await as('zoë 5%'))).toEqual([403, 200, 429, 200])
  const told = Object.entries(upstream.seen[1].headers).filter(([name]) => /spillway/.test(name))
  expect(Object.fromEntries(told)).toEqual({
    'x-spillway-caller': 'request:zo%C3%AB%205%25',
    'x-spillway-tier': 'paid',
    'x-spillway-org': 'acme',
  })
})

test('@fastify/otel gives one span a request, with its path and status', async () => {
  const exporter = new InMemorySpanExporter()
  const instrumentation = new FastifyOtelInstrumentation()
  instrumentation.setTracerProvider(new NodeTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter)] }))
  const { url } = await gatewayOf(
    (app) => app.register(instrumentation.plugin()),
    'limits: { a: { rate: 2/min } }',
    (incoming, outgoing) => (incoming.url === '/dies' ? incoming.socket.destroy() : outgoing.end('ok')),
  )
  await statuses(url, '/a', '/dies', '/b')
  const requests = () =>
    exporter
      .getFinishedSpans()
      .filter(({ parentSpanContext }) => !parentSpanContext)
      .map(({ attributes }) => [attributes['url.path'], attributes['http.response.status_code']])
  await eventually(requests).toEqual([
    ['/a', 200],
    ['/dies', 502],
    ['/b', 429],
  ])
})

test('@fastify/compress compresses a relayed answer, and a body that it decompresses is forwarded plain', async () => {
  const long = 'long '.repeat(100_000)
  const { url, upstream } = await gatewayOf(
    (app) => app.register(compress),
    '',
    (incoming, outgoing) =>
      answerOk(incoming, { end: () => outgoing.setHeader('content-type', 'text/plain').end(long) }),
  )
  const headers = { 'accept-encoding': 'gzip', 'content-encoding': 'gzip', 'content-type': 'text/plain' }
  const answer = await send(url, '/', { method: 'POST', headers, body: gzipSync(long) })
  expect(`${gunzipSync(answer.body)}`).toBe(long)
  expect([`${upstream.seen[0].body}`, upstream.seen[0].headers['content-encoding']]).toEqual([long, undefined])
  expect(await statuses(url, ['/', { method: 'POST', headers, body: 'not gzip' }])).toEqual([400])
})

test("a plugin's own routes are limited, and the body that it sets is the one forwarded", async () => {
  const plugin = async (app) => {
    app.post('/own', (request) => request.body.a)
    app.addHook('preHandler', async (request) => {
      if (request.url === '/set') request.body = { b: 2 }
    })
  }
  const { url, upstream } = await gatewayOf(plugin, 'limits: { a: { match: /own, rate: 1/min } }')
  const post = { method: 'POST', body: '{"a":"one"}', headers: { 'content-type': 'application/json' } }
  expect((await send(url, '/own', post)).text).toBe('one')
  expect(await statuses(url, ['/own', post], ['/set', post])).toEqual([429, 200])
  expect(upstream.seen.map(({ body }) => `${body}`)).toEqual(['{"b":2}'])
})

describe.each(HOOKS.slice(0, -1))('a plugin in %s', (hook) => {
  const POLICY = 'limits: { open: { concurrent: 1 }, a: { rate: 100/day } }'
  const streams = (incoming, outgoing) => {
    outgoing.writeHead(200, { 'set-cookie': 'a=1' }).write('begun')
    if (incoming.url === '/') outgoing.end()
  }

  async function expectNothingHeld({ url, metric }) {
    const spent = hook === 'onSend' ? 2 : 1
    await eventually(() => metric('spillway_in_flight')).toBe(0)
    expect((await send(url)).headers.ratelimit).toMatch(new RegExp(`^"open";r=0;t=\\d+, "a";r=${100 - spent};`))
  }

  test('that throws fails its request alone, and shows the client nothing of it', async () => {
    const plugin = async (app) =>
      app.addHook(hook, async (request, reply) => {
        if (request.url === '/throw' && reply.statusCode === 200) throw new Error('planted')
      })
    const gateway = await gatewayOf(plugin, POLICY, streams)
    const { status, text, headers } = await send(gateway.url, '/throw')
    expect([status, text.includes('planted'), headers['set-cookie']]).toEqual([500, false, undefined])
    expect(gateway.logs.filter(({ err }) => err?.message === 'planted')).toHaveLength(1)
    await expectNothingHeld(gateway)
  })

  test('that answers for the upstream leaks no slot or charge', async () => {
    const answer = (reply) => (hook === 'onSend' ? 'mine' : reply.send('mine'))
    const plugin = async (app) =>
      app.addHook(hook, async (request, reply) => (request.url === '/early' ? answer(reply) : undefined))
    const gateway = await gatewayOf(plugin, POLICY, streams)
    expect((await send(gateway.url, '/early')).text).toBe('mine')
    await expectNothingHeld(gateway)
  })
})

test('an onSend hook that throws on every answer shows the client nothing of it', async () => {
  const plugin = async (app) => {
    app.addHook('onRequest', async ({ url }) => {
      if (url === '/guarded') throw Object.assign(new Error('sign in'), { statusCode: 401 })
    })
    app.addHook('onSend', () => Promise.reject(new Error('planted')))
  }
  const { url, metric } = await gatewayOf(plugin, 'limits: { a: { rate: 1/min } }')
  for (const path of ['/guarded', '/forwarded', '/refused']) {
    const { status, text } = await send(url, path)
    expect([path, status, text.includes('planted')]).toEqual([path, 500, false])
  }
  await eventually(() => metric('spillway_in_flight')).toBe(0)
})

test.each(['onRequest', 'preHandler'])('a client that leaves during a slow %s hook is not forwarded', async (hook) => {
  const waiting = []
  const plugin = async (app) =>
    app.addHook(hook, (request, _, done) => (request.url === '/slow' ? waiting.push({ request, done }) : done()))
  const { url, upstream } = await gatewayOf(plugin, 'limits: { a: { rate: 1/min } }')
  const call = begin(url, '/slow').end()
  await eventually(() => waiting).toHaveLength(1)
  call.destroy()
  await eventually(() => waiting[0].request.raw.socket.closed).toBe(true)
  waiting[0].done()
  expect(await statuses(url, '/')).toEqual([200])
  expect(upstream.seen.map(({ url }) => url)).toEqual(['/'])
})

test("a request that waited for another's slot is sent and answered in its own async context", async () => {
  const storage = new AsyncLocalStorage()
  const plugin = async (app) => {
    app.addHook('onRequest', (request, _, done) => storage.run(request.url, done))
    app.addHook('onSend', async (_, reply) => void reply.header('x-context', storage.getStore()))
  }
  const { url: upstream, held, holding } = await holdingUpstream()
  const { url, metric } = await gatewayWith(`upstream: { url: "${upstream}", concurrency: 1 }`, { plugins: [plugin] })
  const first = send(url, '/hold')
  await holding(1)
  const second = send(url, '/second')
  await eventually(() => metric('spillway_queued')).toBe(1)
  held[0].end()
  expect([(await first).headers['x-context'], (await second).headers['x-context']]).toEqual(['/hold', '/second'])
})

test('a WebSocket handshake passes the hooks too', async () => {
  const plugin = async (app) => app.addHook('onSend', async (_, reply) => void reply.header('x-hook', reply.statusCode))
  const { url, upstream } = await gatewayOf(plugin)
  new WebSocketServer({ server: upstream.server }).on('connection', (socket) => socket.send('hello'))
  const client = new WebSocket(url.replace('http', 'ws'))
  const [[response], [message]] = await Promise.all([once(client, 'upgrade'), once(client, 'message')])
  client.terminate()
  expect([response.headers['x-hook'], `${message}`]).toEqual(['101', 'hello'])
})
