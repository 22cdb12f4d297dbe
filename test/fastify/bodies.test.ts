import { once } from 'node:events'
import { connect } from 'node:http2'
import { buffer, text } from 'node:stream/consumers'
import { gzipSync } from 'node:zlib'
import Fastify from 'fastify'
import { describe, expect, onTestFinished, test, vi } from 'vitest'
import spillway from '../../src/index.ts'
import { folderWith, gatewayWith } from '../support/gateway.ts'
import { begin, eventually, rawClient, send, upstreamWith } from '../support/gateway-http.ts'
import { http2Client, http2UpstreamWith } from '../support/http2.ts'

const JSON_TYPE = { 'content-type': 'application/json' }
const RULES = {
  server: { bodyReadSize: '1MB' },
  endpoints: [
    { match: '/rpc', when: { 'body.method': 'pay' }, priority: 'critical' },
    { match: '/rpc', when: { 'body.method': 'report' }, priority: 'bulk', cost: 5 },
  ],
  limits: {
    account: { match: '/login', per: 'body.name', rate: '2/min' },
    address: { match: '/login', per: 'ip', rate: '4/min' },
  },
}

/** Each answers with the class that it was given and the body that it got. */
async function gateway(more = {}, upstreamSettings = {}) {
  const { url } = await upstreamWith(async (incoming, outgoing) => {
    const body = await buffer(incoming).catch(() => '')
    outgoing.setHeader('x-priority', incoming.headers['x-priority']).end(body)
  })
  return gatewayWith(JSON.stringify({ upstream: { url, ...upstreamSettings }, ...RULES, ...more }))
}

async function service(options = {}) {
  vi.stubEnv('XDG_STATE_HOME', folderWith({}))
  const app = Fastify({ forceCloseConnections: true, bodyLimit: 2 ** 23, ...options })
  onTestFinished(() => app.close())
  await app.register(spillway, { policy: RULES })
  app.addContentTypeParser('application/json', { parseAs: 'buffer' }, (_request, body, done) => done(null, body))
  app.post('/*', (request, reply) => reply.header('x-priority', request.spillway.priority).send(request.body))
  return { app, url: await app.listen({ host: '127.0.0.1', port: 0 }) }
}

const padded = (method, bytes) => `{ "pad": "é${'x'.repeat(bytes)}",\r\n"method":"${method}" }`

describe.each([
  ['a forwarded route', gateway],
  ["a service's own route", service],
])('on %s', (_, start) => {
  test('a body decides its class and arrives byte for byte, whatever its size and framing', async () => {
    const { url } = await start()
    const cases = [
      [padded('pay', 0), 'critical'],
      [padded('report', 0), 'bulk'],
      [padded('pay', 900_000), 'critical'],
      [padded('pay', 3_000_000), 'bulk'],
      ['', 'interactive'],
    ]
    for (const [body, priority] of cases) {
      for (const framing of [{ 'content-length': Buffer.byteLength(body) }, { 'transfer-encoding': 'chunked' }]) {
        const call = begin(url, '/rpc', { method: 'POST', headers: { ...JSON_TYPE, ...framing } })
        // In one packet with its head, or in pieces.
        if (priority === 'critical') await new Promise((resolve) => call.write(body.slice(0, 5), resolve))
        const answer = await call.end(body.slice(priority === 'critical' ? 5 : 0)).answer()
        expect([answer.headers['x-priority'], answer.text === body], `${body.length}`).toEqual([priority, true])
      }
    }
  })

  test('a body too large to read passes if it is one call, and is told why not if it is a batch', async () => {
    const { url } = await start()
    const one = padded('a', 1_100_000)
    const post = (body) => send(url, '/login', { method: 'POST', headers: JSON_TYPE, body })
    const [single, batch] = [await post(one), await post(`[${one}]`)]
    expect([single.status, single.text === one, batch.status]).toEqual([200, true, 429])
    expect(JSON.parse(batch.text).detail).toMatch(/cannot be counted: it is larger than server.bodyReadSize/)
  })

  test('guesses are counted by account, and a request that its address has used up is refused unread', async () => {
    const { url } = await start()
    const guess = (body) => send(url, '/login', { method: 'POST', headers: JSON_TYPE, body: JSON.stringify(body) })
    const seen = []
    for (const name of ['bob', 'BOB', 'bob', 'ann']) seen.push((await guess({ name })).status)
    const batch = await guess(Array(3).fill({ name: 'cy' }))
    expect([batch.status, batch.headers['retry-after']]).toEqual([429, undefined])
    expect([...seen, (await guess({ name: 'cy' })).status]).toEqual([200, 200, 429, 200, 200])
    const client = await rawClient(url, 'POST /login HTTP/1.1\r\nhost: a\r\ncontent-length: 9\r\n\r\n')
    await eventually(() => client.text).toMatch(/^HTTP\/1.1 429 .*\["address"\]/s)
  })
})

test('a body is read under inject and over HTTP/2', async () => {
  const { app, url } = await service({ http2: true })
  const body = padded('pay', 200_000)
  const injected = await app.inject({ method: 'POST', url: '/rpc', headers: JSON_TYPE, body })
  expect([injected.headers['x-priority'], injected.body === body]).toEqual(['critical', true])
  const session = connect(url)
  onTestFinished(() => session.destroy())
  const stream = session.request({ ':method': 'POST', ':path': '/rpc', ...JSON_TYPE }).end(body)
  const [headers] = await once(stream, 'response')
  expect([headers['x-priority'], (await text(stream)) === body]).toEqual(['critical', true])
})

/** Each greets a call to `/late` before its body, and adds to `served` the bodies that it has read whole. */
const IGNORING_TYPES = {
  async 'an h2 upstream'(served) {
    const { url } = await http2UpstreamWith((incoming, outgoing) => {
      if (incoming.url === '/late') outgoing.write('hello')
      buffer(incoming).then((body) => incoming.aborted || (served.push(body) && outgoing.end()), String)
    })
    return gateway(BATCHES, { url, protocol: 'h2' })
  },
  async "a service's own route"(served) {
    const app = Fastify({ http2: true, forceCloseConnections: true })
    onTestFinished(() => app.close())
    await app.register(spillway, { policy: BATCHES })
    app.addContentTypeParser('*', ({ url }, body) => (url === '/late' ? Promise.resolve(body) : buffer(body)))
    app.post('/rpc', ({ body }) => `${served.push(body)}`)
    app.post('/late', ({ body }, reply) => {
      reply.hijack().raw.write('hello')
      buffer(body).then((bytes) => served.push(bytes) && reply.raw.end(), String)
    })
    return { url: await app.listen({ host: '127.0.0.1', port: 0 }) }
  },
}
const BATCHES = { limits: { calls: { when: { 'graphql.field': 'a' }, rate: '20/min' } } }

test.each(Object.keys(IGNORING_TYPES))(
  'a batch that calls itself gRPC is not served as one call by %s',
  async (name) => {
    const served = []
    const { begin } = http2Client((await IGNORING_TYPES[name](served)).url)
    const call = (path, more = {}) => begin(path, { 'content-type': 'application/grpc', ...more })
    const codeOf = async ({ answer }) => (await answer).headers['grpc-status']
    const batch = JSON.stringify(Array(21).fill({ query: '{a}' }))
    const message = Buffer.from('\0\0\0\0\x01a')
    const utf32 = Buffer.from(batch.replace(/./g, '\0\0\0$&'))
    for (const body of [batch, Buffer.from(batch, 'utf16le').swap16(), utf32])
      expect(await codeOf(call('/rpc').end(body))).toBe('3')
    expect(await codeOf(call('/rpc', { 'content-encoding': 'gzip' }).end(gzipSync(batch)))).toBe('8')
    expect(await codeOf(call(`/rpc?query={${Array.from({ length: 21 }, (_, i) => `k${i}:a`)}}`).end(message))).toBe('8')

    for (const [start, rest] of [
      [utf32.subarray(0, 5), utf32.subarray(5)],
      [message.subarray(0, 2), message.subarray(2)],
    ]) {
      const late = call('/late')
      await once(late, 'data')
      await new Promise((written) => late.write(start, written))
      await late.end(rest).answer
    }
    expect(served).toEqual([message])
  },
)

test('a body on its way holds no slot and no quota, is invited once, and may not stall', async () => {
  const limits = { one: { concurrent: 1 } }
  const { url } = await gateway({ limits, server: { stallTimeout: '1s' } }, { concurrency: 1 })
  const body = '{"method":"pay"}'
  const head = `POST /rpc HTTP/1.1\r\nhost: a\r\ncontent-type: application/json\r\ncontent-length: ${body.length}\r\n`
  const stalled = await rawClient(url, `${head}\r\n{`)
  const asking = await rawClient(url, `${head}expect: 100-continue\r\nconnection: close\r\n\r\n`)
  await eventually(() => asking.text).toContain('100 Continue')
  asking.write(body)
  expect((await asking.ended).match(/HTTP\/1.1 \d+/g)).toEqual(['HTTP/1.1 100', 'HTTP/1.1 200'])
  expect(await stalled.ended).toMatch(/^HTTP\/1.1 408/)
})

test('when held bodies fill their memory a large one is refused, small ones pass, and it all comes back', async () => {
  const { url, metric } = await gateway({ server: { bodyReadSize: '64MB' } })
  const part = Buffer.alloc(44 * 2 ** 20, ' ')
  const open = () => {
    const call = begin(url, '/rpc', { method: 'POST', headers: JSON_TYPE })
    call.write(part)
    return call
  }
  const calls = [open(), open(), open()]
  expect((await Promise.race(calls.map((call) => call.answer()))).status).toBe(503)
  const small = await send(url, '/rpc', { method: 'POST', headers: JSON_TYPE, body: padded('pay', 0) })
  expect(small.headers['x-priority']).toBe('critical')
  expect(await metric('spillway_held_body_bytes')).toBeGreaterThan(part.length)
  for (const call of calls) call.destroy()
  await eventually(() => metric('spillway_held_body_bytes')).toBe(0)
})
