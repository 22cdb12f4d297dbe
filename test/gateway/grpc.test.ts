import { once } from 'node:events'
import { Metadata, status } from '@grpc/grpc-js'
import { expect, onTestFinished, test } from 'vitest'
import { grpcCallOf, grpcTimeout } from '../../src/fastify/messages/grpc.ts'
import { gatewayWith } from '../support/gateway.ts'
import { eventually } from '../support/gateway-http.ts'
import { serveShop, shopClient } from '../support/grpc.ts'
import { http2Client } from '../support/http2.ts'

const GRPC = { 'content-type': 'application/grpc', te: 'trailers' }
const MESSAGE = Buffer.from('\0\0\0\0\x01a')

/** `get` holds the request "hold", and fails "CODE" at once or "late CODE" after its head. */
async function shop({ failsWith = undefined } = {}) {
  const seen = []
  const held = []
  const get = (call, done) => {
    const code = failsWith ?? Number(call.request.replace('late ', ''))
    seen.push(Object.assign(call, { arrivedAtMs: Date.now() }))
    if (call.request.startsWith('late') || failsWith) call.sendMetadata(new Metadata())
    if (call.request === 'hold') held.push(done)
    else if (code) done({ code, details: 'no' })
    else done(null, `got ${call.request}`, Metadata.fromHttp2Headers({ cost: '7' }))
  }
  const { server, url } = await serveShop({
    get,
    pay: get,
    watch: (call) => seen.push(call) && call.write('first'),
    upload: async (call, done) => done(null, `${(await call.toArray()).join('').length}`),
    chat(call) {
      seen.push(call)
      call.write('hello')
      call.on('data', (text) => call.write(`echo ${text}`)).on('end', () => call.end())
    },
  })
  onTestFinished(() => server.forceShutdown())
  return { server, url, seen, held }
}

async function through(urls, settings = '', rest = '', options = {}) {
  const gateway = await gatewayWith(`upstream: { url: [${urls}], protocol: h2, ${settings} }\n${rest}`)
  const client = shopClient(gateway.url, options)
  onTestFinished(() => client.close())
  return { ...gateway, client }
}

function ask(client, text, method = 'get') {
  return new Promise((resolve) => {
    let answer
    const call = client[method](text, (_, given) => (answer = given))
    call.on('status', ({ code, details, metadata }) => resolve({ answer, code, details, ...metadata.getMap() }))
  })
}

const next = async (stream) => (await once(stream, 'data'))[0]
const ended = (stream) => new Promise((resolve) => stream.on('error', () => {}).on('status', resolve))

test('all four kinds of call pass, with their statuses and trailers, and streams hold no slot', async () => {
  const service = await shop()
  const { client, metric } = await through(service.url, 'concurrency: 1', 'server: { stallTimeout: 40ms }')

  const chat = client.chat()
  expect(await next(chat)).toBe('hello')
  const watch = client.watch('all')
  const watchEnded = ended(watch)
  expect(await next(watch)).toBe('first')
  expect(await ask(client, 'a')).toMatchObject({ answer: 'got a', code: status.OK, cost: '7' })
  expect(await ask(client, '5')).toMatchObject({ code: status.NOT_FOUND, details: 'no' })
  expect(await ask(client, 'late 5')).toMatchObject({ code: status.NOT_FOUND, details: 'no' })
  const uploaded = new Promise((resolve) => {
    const upload = client.upload((error, answer) => resolve(error ?? answer))
    for (let part = 0; part < 10; part++) upload.write('x'.repeat(100_000))
    upload.end()
  })
  expect(await uploaded).toBe('1000000')
  await eventually(() => metric('spillway_streams')).toBe(2)

  // It has been silent for longer than stallTimeout.
  chat.write('still here')
  expect(await next(chat)).toBe('echo still here')
  expect(await ended(chat.end().resume())).toMatchObject({ code: status.OK })
  watch.cancel()
  await watchEnded
  await eventually(() => service.seen[1].cancelled).toBe(true)
  await eventually(() => metric('spillway_streams')).toBe(0)
  expect(await metric('spillway_in_flight')).toBe(0)
})

test('a quota is RESOURCE_EXHAUSTED and a shed UNAVAILABLE, and a client retries after the pushback', async () => {
  const service = await shop()
  const backoff = { maxAttempts: 2, initialBackoff: '600s', maxBackoff: '600s', backoffMultiplier: 1 }
  const retryPolicy = { ...backoff, retryableStatusCodes: ['RESOURCE_EXHAUSTED'] }
  const config = { methodConfig: [{ name: [{ service: 'shop.Shop', method: 'Pay' }], retryPolicy }] }
  const policy = `shedding: { status: 429 }
retryAfter: { jitter: 0s }
limits:
  gets: { match: /shop.Shop/Get, rate: 1/min }
  pays: { match: /shop.Shop/Pay, rate: 1/s }`
  const options = { 'grpc.service_config': JSON.stringify(config) }
  const { client } = await through(service.url, 'maxStreams: 1', policy, options)

  await ask(client, 'a')
  expect(await ask(client, 'b')).toMatchObject({
    code: status.RESOURCE_EXHAUSTED,
    details: 'The request is over quota (gets).',
    'grpc-retry-pushback-ms': expect.stringMatching(/^\d\d000$/),
  })
  await next(client.chat().on('error', () => {}))
  const shed = await ended(client.chat())
  expect([shed.code, shed.metadata.get('grpc-retry-pushback-ms').length]).toEqual([status.UNAVAILABLE, 1])
  service.seen.at(-1).end()

  const answers = await Promise.all([ask(client, 'c', 'pay'), ask(client, 'd', 'pay')])
  expect(answers.map(({ answer }) => answer)).toEqual(['got c', 'got d'])
  expect(service.seen.at(-1).metadata.get('grpc-previous-rpc-attempts')).toEqual(['1'])
})

test('a call is never forwarded past its deadline, and the service gets the time that is left', async () => {
  const service = await shop()
  const { client, url } = await through(service.url, 'concurrency: 1')
  const holding = ask(client, 'hold')
  await eventually(() => service.held.length).toBe(1)

  // Unlike a gRPC library, this client does not cancel at its deadline.
  const { begin } = http2Client(url)
  const call = (timeout) => begin('/shop.Shop/Get', { ...GRPC, 'grpc-timeout': timeout }).end(MESSAGE).answer
  const patient = call('20S')
  expect((await call('100m')).headers['grpc-status']).toBe(`${status.DEADLINE_EXCEEDED}`)
  service.held[0](null, 'done')
  await holding
  expect((await patient).trailers['grpc-status']).toBe('0')
  expect(service.seen).toHaveLength(2)
  expect(service.seen[1].getDeadline()).toBeLessThan(service.seen[1].arrivedAtMs + 19_950)

  const watch = begin('/shop.Shop/Watch', { ...GRPC, 'grpc-timeout': '150m' }).end(MESSAGE)
  const { headers, trailers = headers } = await watch.answer
  expect(trailers['grpc-status']).toBe(`${status.DEADLINE_EXCEEDED}`)
})

test('a unary request that ends while it waits is sent whole, and keeps its place', async () => {
  const service = await shop()
  const { client, url, metric } = await through(service.url, 'concurrency: 1')
  ask(client, 'hold')
  await eventually(() => service.held.length).toBe(1)
  const late = http2Client(url).begin('/shop.Shop/Get', GRPC)
  await eventually(() => metric('spillway_queued')).toBe(1)
  late.end(MESSAGE)
  ask(client, 'hold')
  await eventually(() => metric('spillway_queued')).toBe(2)
  service.held[0](null, 'done')
  expect((await late.answer).trailers['grpc-status']).toBe('0')
})

test('a timeout is read in any unit, and written in eight digits', () => {
  const leftMs = (timeout) => grpcCallOf({ ...GRPC, 'grpc-timeout': timeout }).deadlineAtMs - performance.now()
  const minutes = ['1H', '60M', '3600S', '3600000m', '60000000u', '99999999n'].map((each) => leftMs(each) / 60_000)
  expect(minutes.map((each) => Math.abs(Math.round(each)))).toEqual([60, 60, 60, 60, 1, 0])
  expect(['soon', '1h', '123456789S'].map(leftMs)).toEqual([NaN, NaN, NaN])
  expect([0.2, 1500, 1e9, 3.6e14 - 3.6e6].map(grpcTimeout)).toEqual(['1m', '1500m', '1000000S', '99999999H'])
  expect(grpcCallOf({ 'content-type': 'application/grpc-web' })).toBeUndefined()
})

test('grpc-status is what a limit counts, in the head or in the trailers, and a cost may be a trailer', async () => {
  const policy = `limits:
  failures: { match: /shop.Shop/Get, rate: 2/h, count: [401] }
  costs: { match: /shop.Shop/Pay, rate: 10/h, cost: { reserve: 1, actual: header.cost } }`
  const { client } = await through((await shop()).url, '', policy)
  const codes = []
  for (const text of ['a', 'b', '5', '16', 'late 16', 'c']) codes.push((await ask(client, text)).code)
  for (const text of ['a', 'b', 'c']) codes.push((await ask(client, text, 'pay')).code)
  expect(codes).toEqual([0, 0, 5, 16, 16, status.RESOURCE_EXHAUSTED, 0, 0, status.RESOURCE_EXHAUSTED])
})

test('a replica whose trailers say INTERNAL is ejected', async () => {
  const [sound, sick] = [await shop(), await shop({ failsWith: status.INTERNAL })]
  const { client, logs } = await through([sound.url, sick.url])
  const ejected = () => logs.some((line) => line.replica === sick.url && line.state === 'ejected')
  await eventually(() => Promise.all([1, 2, 3, 4].map(() => ask(client, 'a'))).then(ejected)).toBe(true)
})

test('a service that dies is UNAVAILABLE, in the middle of a stream too', async () => {
  const service = await shop()
  const { client } = await through(service.url)
  const watch = client.watch('all')
  await next(watch)
  service.server.forceShutdown()
  expect(await ended(watch)).toMatchObject({ code: status.UNAVAILABLE })
  expect(await ask(client, 'a')).toMatchObject({ code: status.UNAVAILABLE })
})
