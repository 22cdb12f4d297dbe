import { once } from 'node:events'
import { expect, test } from 'vitest'
import { gatewayWith } from '../support/gateway.ts'
import { begin, eventually, holdingUpstream, pour, rawClient, send } from '../support/gateway-http.ts'

async function withServer(settings) {
  const upstream = await holdingUpstream()
  const policy = `upstream: ${upstream.url}\nserver: { ${settings} }`
  return { ...upstream, ...(await gatewayWith(policy)) }
}

const GET = 'GET / HTTP/1.1\r\nHost: a\r\n\r\n'
const problemIn = (text) => {
  expect(text).toMatch(/content-type: application\/problem\+json/i)
  return JSON.parse(text.slice(text.lastIndexOf('\r\n\r\n')))
}

test('by default 40 KB of cookies pass', async () => {
  const { url } = await withServer('')
  expect((await send(url, '/', { headers: { cookie: 'c'.repeat(40_000) } })).status).toBe(200)
})

test('headers over the limit get a 431 that states it', async () => {
  const { url, metric } = await withServer('maxHeaderSize: 2048')
  const answer = await send(url, '/', { headers: { cookie: 'c'.repeat(300_000) } })
  expect(answer.json()).toMatchObject({ status: 431, detail: expect.stringContaining('2048 bytes') })
  expect(await metric('spillway_bad_requests_total', { reason: 'headers_too_large' })).toBe(1)
})

test('a declared length over the limit gets 413 before any of the body', async () => {
  const { url, seen } = await withServer('maxBodySize: 1000')
  const call = begin(url, '/', { method: 'POST', headers: { 'content-length': 1001 } })
  call.flushHeaders()
  expect((await call.answer()).json()).toMatchObject({ status: 413, detail: expect.stringContaining('1000 bytes') })
  expect(seen).toEqual([])
  expect((await send(url, '/', { method: 'POST', body: Buffer.alloc(1000) })).status).toBe(200)
})

test.each([1000, 500_000])('a chunked body over %d bytes gets 413, and never arrives whole', async (limit) => {
  const { url, seen, metric } = await withServer(`maxBodySize: ${limit}`)
  const call = begin(url, '/', { method: 'POST' })
  pour(call)
  expect((await call.response).statusCode).toBe(413)
  call.destroy()
  expect(seen.filter((request) => request.complete)).toEqual([])
  expect([await metric('spillway_streams'), await metric('spillway_in_flight')]).toEqual([0, 0])
})

test('a refused upload leaves its connection usable', async () => {
  const { url } = await withServer('maxBodySize: 1000')
  const post = `POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 900000\r\n\r\n${'x'.repeat(900_000)}`
  const client = await rawClient(url, post + GET)
  await eventually(() => client.text.match(/HTTP\/1.1 \d+/g)).toEqual(['HTTP/1.1 413', 'HTTP/1.1 200'])
})

test.each([
  ['unfinished headers', 'GET / HTTP/1.1\r\nHost:'],
  ['nothing', ''],
])('a client that sends %s gets 408', async (_, text) => {
  const { url } = await withServer('headersTimeout: 200ms')
  expect(problemIn(await (await rawClient(url, text)).ended)).toMatchObject({ status: 408 })
})

test.each([
  ['no HTTP', 'hello\r\n\r\n', 400],
  [
    'two framings',
    'POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n',
    400,
  ],
  ['a bad chunk', 'POST / HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\nzz\r\n', 400],
  [
    'gzip framing',
    'POST / HTTP/1.1\r\nHost: a\r\nConnection: close\r\nTransfer-Encoding: gzip, chunked\r\n\r\n0\r\n\r\n',
    501,
  ],
])('%s is refused, and goes nowhere', async (_, text, status) => {
  const { url, seen } = await withServer('')
  expect(problemIn(await (await rawClient(url, text)).ended)).toMatchObject({ status })
  expect(seen).toEqual([])
})

test('a connection over the limit gets 503, while those before it are served', async () => {
  const { url } = await withServer('maxConnections: 1')
  const first = await rawClient(url)
  const [asking, silent] = [await rawClient(url, GET), await rawClient(url)]
  for (const text of [await asking.ended, await silent.ended]) {
    expect(problemIn(text)).toMatchObject({ status: 503 })
    expect(text).toMatch(/retry-after: 1/i)
  }
  first.write(GET)
  await eventually(() => first.text).toMatch(/^HTTP\/1.1 200/)
  await once(first.end(), 'close')
  await eventually(async () => (await send(url, '/', { headers: { connection: 'close' } })).status).toBe(200)
})

test('pipelining opens at most 128 requests on a connection', async () => {
  const { url, held, holding, metric } = await withServer('')
  const client = await rawClient(url, GET.replace('/', '/hold').repeat(130))
  await holding(128)
  expect(await metric('spillway_bad_requests_total')).toBe(2)
  for (const outgoing of held) outgoing.end()
  await eventually(() => client.text.match(/HTTP\/1.1 \d+/g)?.slice(127)).toEqual(
    [200, 503, 503].map((status) => `HTTP/1.1 ${status}`),
  )
})
