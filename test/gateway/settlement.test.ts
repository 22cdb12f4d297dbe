import { once } from 'node:events'
import { setTimeout as sleep } from 'node:timers/promises'
import { brotliCompressSync, createGzip, deflateSync, gzipSync } from 'node:zlib'
import fc from 'fast-check'
import { describe, expect, test } from 'vitest'
import { BodyMeter } from '../../src/engine/usage/body-meter.ts'
import { MAX_METERED_LENGTH } from '../../src/engine/usage/framing.ts'
import { gatewayWith } from '../support/gateway.ts'
import { begin, eventually, holdingUpstream, send, upstreamWith } from '../support/gateway-http.ts'

const BUDGET = 1000
const FROM_BODY = 'cost: { reserve: 50, actual: body.usage.tokens }'
const EVENTS = { 'content-type': 'text/event-stream' }
const usage = (tokens) => JSON.stringify({ text: 'é', usage: { tokens } })

async function metered(terms) {
  const upstream = await holdingUpstream()
  const { url } = await gatewayWith(`
upstream: ${upstream.url}
endpoints: [{ match: /**, cost: 10 }]
limits:
  tokens: { match: /hold, rate: ${BUDGET}/12month, ${terms} }`)
  const call = async (headers = {}) => {
    const client = begin(url, '/hold', { headers }).end()
    await upstream.holding(upstream.held.length + 1)
    return { client, service: upstream.held.at(-1) }
  }
  /** What the earlier calls cost, read from the fields of one more. */
  const spent = async (reserve) => {
    const { client, service } = await call()
    service.end()
    return BUDGET - reserve - Number((await client.answer()).headers['x-ratelimit-remaining'])
  }
  return { url, call, spent, seen: upstream.seen }
}

describe('from a header', () => {
  test.each([
    ['7', 7],
    ['300', 300],
    ['0', 0],
    ['-5', 50],
    ['many', 50],
    ['', 50],
    ['Infinity', 50],
  ])('%j costs %d', async (value, cost) => {
    const { call, spent } = await metered('cost: { reserve: 50, actual: header.X-Used }')
    const { client, service } = await call()
    service.writeHead(200, { 'x-used': value }).end()
    await client.answer()
    expect(await spent(50)).toBe(cost)
  })

  test('it may run into debt', async () => {
    const { url, call } = await metered('cost: { reserve: 50, actual: header.x-used }')
    const { client, service } = await call()
    service.writeHead(200, { 'x-used': '5000' }).end()
    await client.answer()
    expect(await send(url, '/hold')).toMatchObject({ status: 429, headers: { 'x-ratelimit-remaining': '0' } })
  })
})

test('seconds cost the time to the end of the response', async () => {
  const { call, spent } = await metered('cost: { reserve: 500, actual: seconds }')
  const started = performance.now()
  const { client, service } = await call()
  service.write('begun')
  await sleep(1100)
  service.end()
  await client.answer()
  const most = Math.ceil((performance.now() - started) / 1000)
  expect(await spent(500)).toSatisfy((cost) => cost >= 2 && cost <= most)
})

test('`count` refunds other statuses, but not a call whose client left before one', async () => {
  const { call, spent } = await metered('count: [401, 403]')
  for (const status of [200, 401, 500, 403]) {
    const { client, service } = await call()
    service.writeHead(status).end()
    await client.answer()
  }
  expect(await spent(10)).toBe(20)
  const { client, service } = await call()
  client.destroy()
  await once(service, 'close')
  expect(await spent(10)).toBe(30)
})

describe('from the body', () => {
  test('JSON settles, and reaches the client untouched', async () => {
    const { call, spent } = await metered(FROM_BODY)
    const { client, service } = await call()
    service.end(usage(123))
    expect((await client.answer()).text).toBe(usage(123))
    expect(await spent(50)).toBe(123)
  })

  test('a compressed stream is not held up, and its last event settles', async () => {
    const { url, call } = await metered(FROM_BODY)
    const { client, service } = await call()
    const gzip = createGzip()
    gzip.pipe(service.writeHead(200, { ...EVENTS, 'content-encoding': 'gzip' }))
    gzip.write(`data: ${usage(1)}\n\n`)
    gzip.flush()
    const response = await client.response
    await once(response, 'data')
    gzip.end(`data: ${usage(BUDGET)}\n\ndata: [DONE]\n\n`)
    await once(response, 'end')
    // Unzipping ends a moment after the stream. A probe that gets in before then is left unanswered.
    await eventually(() => Promise.race([send(url, '/hold').then(({ status }) => status, String), sleep(300)])).toBe(
      429,
    )
  })

  test.each([
    [1, 50],
    [400, 400],
  ])('a client that leaves after an event of %d pays %d', async (tokens, cost) => {
    const { call, spent } = await metered(FROM_BODY)
    const { client, service } = await call()
    service.writeHead(200, EVENTS).write(`data: ${usage(tokens)}\n\n`)
    await once(await client.response, 'data')
    client.destroy()
    await once(service, 'close')
    expect(await spent(50)).toBe(cost)
  })

  test('a client cannot ask for an encoding that would hide it', async () => {
    const { call, seen } = await metered(FROM_BODY)
    for (const accepted of ['zstd, GZIP;q=0.5, br', 'zstd', '*']) await call({ 'accept-encoding': accepted })
    expect(seen.map(({ headers }) => headers['accept-encoding'])).toEqual(['GZIP;q=0.5, br', 'identity', 'identity'])
  })
})

describe('BodyMeter', () => {
  const PATH = ['usage', 'tokens']
  const ENCODERS = { identity: Buffer.from, gzip: gzipSync, deflate: deflateSync, br: brotliCompressSync }

  async function costOf(body, encoding = 'identity', step = body.length, path = PATH) {
    const meter = new BodyMeter([path], encoding)
    for (let at = 0; at < body.length; at += step) meter.write(body.subarray(at, at + step))
    await new Promise((resolve) => meter.end(resolve))
    return meter.costs.get(path)
  }

  test.each([
    [`\ufeff${usage(9)}\n`, 9],
    [usage('9'), 9],
    ['{"usage":null,"tokens":1}', undefined],
    [usage(9).slice(0, -1), undefined],
    [`data: ${usage(1)}\n\n: ping\n\nevent: end\ndata:${usage(9)}\n\ndata: [DONE]\n\n`, 9],
    ['data: {"usage":\r\ndata: {"tokens":9}}\r\n\r\ndata: {"usage":null}\r\n\r\n', 9],
    [`data: ${usage(9)}`, 9],
    [`${usage(1)}\n${usage(9)}`, 9],
  ])('%j, however it is split and compressed', async (text, cost) => {
    for (const [encoding, encode] of Object.entries(ENCODERS)) {
      for (const step of [1, 7, 1000]) expect(await costOf(encode(text), encoding, step)).toBe(cost)
    }
  })

  test('a member over the cap is skipped, and hides no other', async () => {
    const text = 'x'.repeat(MAX_METERED_LENGTH)
    expect(await costOf(gzipSync(JSON.stringify({ text, usage: { tokens: 9 } })), 'gzip')).toBe(9)
    expect(await costOf(Buffer.from(JSON.stringify({ usage: { text, tokens: 9 } })))).toBeUndefined()
  })

  test('a body that does not decompress has no figure', async () => {
    expect(await costOf(Buffer.from(usage(9)), 'gzip')).toBeUndefined()
  })

  test('a figure is found among any JSON, in an object or an array, however it is split', async () => {
    const found = fc.asyncProperty(fc.jsonValue(), fc.integer({ min: 1, max: 20 }), async (other, step) => {
      const object = JSON.stringify({ before: other, usage: { other, tokens: 9 }, after: other }, null, step % 2)
      expect(await costOf(Buffer.from(object), 'identity', step)).toBe(9)
      const array = `[${JSON.stringify(other)},${object}]`
      expect(await costOf(Buffer.from(array), 'identity', step, ['1', ...PATH])).toBe(9)
    })
    await fc.assert(found, { seed: 1 })
  })

  test('a stream may be any length, and an event over the cap is skipped', async () => {
    const text = `data: ${'x'.repeat(MAX_METERED_LENGTH + 1)}\n\ndata: ${usage(9)}\n\n`
    expect(await costOf(Buffer.from(text), 'identity', 65_536)).toBe(9)
  })
})

test('a limit on failures has its room back at the status, while a good stream is still open', async () => {
  const upstream = await upstreamWith((_, outgoing) =>
    outgoing.writeHead(200, { 'content-type': 'text/event-stream' }).flushHeaders(),
  )
  const { url } = await gatewayWith(`upstream: ${upstream.url}\nlimits: { failures: { rate: 1/h, count: [401] } }`)
  const open = async () => (await begin(url).end().response).statusCode
  expect([await open(), await open()]).toEqual([200, 200])
})
