import { createHash, randomBytes } from 'node:crypto'
import { METHODS } from 'node:http'
import { text } from 'node:stream/consumers'
import { setTimeout as sleep } from 'node:timers/promises'
import { describe, expect, test } from 'vitest'
import { gatewayWith } from '../support/gateway.ts'
import {
  answerOk,
  begin,
  eventually,
  holdingUpstream,
  pour,
  rawClient,
  send,
  statuses,
  upstreamWith,
} from '../support/gateway-http.ts'

async function proxied(handle = answerOk, policy = '') {
  const upstream = await upstreamWith(handle)
  const gateway = await gatewayWith(`upstream: ${upstream.url}\n${policy}`)
  return { ...gateway, seen: upstream.seen }
}

const digest = (bytes) => createHash('sha256').update(bytes).digest('hex')

describe('targets', () => {
  test('odd ones are forwarded as written', async () => {
    const { url, seen } = await proxied()
    const targets = ['/a//b', '/a/%2F/b', '//a', '/a%5Cb', '/%zz', '/A/%61;v=1/', '/a?', '/a?b=1&b=%20+&c', '/?a?b=%']
    targets.push(`/${'long'.repeat(500)}`, '/a|b^{c}"')
    expect(await statuses(url, ...targets)).toEqual(targets.map(() => 200))
    expect(seen.map((request) => request.url)).toEqual(targets)
  })

  test("bytes above 127 are forwarded as written where Node's parser takes them, which it did before 22", async () => {
    const { url, seen } = await proxied()
    const target = '/caf\xc3\xa9?\xff'
    const { status } = await send((await upstreamWith()).url, target)
    expect(await statuses(url, target)).toEqual([status])
    expect(seen.map((request) => request.url)).toEqual(status === 200 ? [target] : [])
  })

  test('dot segments get 400 and go nowhere', async () => {
    const { url, seen } = await proxied()
    expect(await statuses(url, '/a/../b', '/a/%2e%2e/b', '/a/..%2Fb', '/a/..;/b')).toEqual([400, 400, 400, 400])
    expect(seen).toEqual([])
  })

  test('one that names a host goes to the upstream all the same, with that Host', async () => {
    const { url, seen } = await proxied()
    await send(url, 'http://shop.example/a?b', { headers: { host: 'other.example' } })
    expect([seen[0].url, seen[0].headers.host]).toEqual(['/a?b', 'shop.example'])
  })

  test('OPTIONS * is answered here, and CONNECT is refused', async () => {
    const { url, seen } = await proxied()
    expect(await statuses(url, ['*', { method: 'OPTIONS' }], '*')).toEqual([204, 400])
    const client = await rawClient(url, 'CONNECT shop.example:443 HTTP/1.1\r\nHost: shop.example\r\n\r\n')
    expect(await client.ended).toMatch(/^HTTP\/1.1 501/)
    expect(seen).toEqual([])
  })

  test('a host chooses the upstream', async () => {
    const other = await upstreamWith()
    const routes = `upstreams: { other: ${other.url} }\nendpoints: [{ match: /**, host: b.example, upstream: other }]`
    const { url, seen } = await proxied(answerOk, routes)
    await statuses(url, ['/a', { headers: { host: 'a.example' } }], ['/b', { headers: { host: 'B.example:80' } }])
    expect([seen, other.seen].map((requests) => requests.map((request) => request.url))).toEqual([['/a'], ['/b']])
  })
})

describe('bodies', () => {
  test('every method carries its body, GET included', async () => {
    const { url, seen } = await proxied()
    const methods = METHODS.filter((method) => method !== 'CONNECT')
    for (const method of methods) await send(url, '/', { method, body: 'body', headers: { 'content-length': 4 } })
    expect(seen.map(({ method, body }) => `${method} ${body}`)).toEqual(methods.map((method) => `${method} body`))
  })

  test.each([
    ['application/json', '{ "id" :  12345678901234567890 }'],
    ['application/json', '{ not json'],
    ['application/x-www-form-urlencoded', 'a=1&b=%20+'],
    ['not a; type==', 'text'],
    ['text/plain', ''],
  ])('%s %s keeps its bytes and type', async (type, body) => {
    const { url, seen } = await proxied()
    await send(url, '/', { method: 'POST', body, headers: { 'content-type': type } })
    expect(seen[0].body.toString()).toBe(body)
    expect(seen[0].headers).toMatchObject({ 'content-type': type, 'content-length': `${body.length}` })
  })

  test('bodies of any size come back whole through an echo, with a length or chunked', async () => {
    const { url } = await proxied((incoming, outgoing) => incoming.pipe(outgoing))
    for (const size of [1, 65_536, 65_537, 200_000, 5_000_000]) {
      for (const headers of [{}, { 'transfer-encoding': 'chunked' }]) {
        const body = randomBytes(size)
        expect(digest((await send(url, '/', { method: 'POST', body, headers })).body)).toBe(digest(body))
      }
    }
  })

  test('a chunked request can converse with the upstream', async () => {
    const { url } = await proxied((incoming, outgoing) => incoming.pipe(outgoing))
    const call = begin(url, '/', { method: 'POST' })
    call.write('one')
    const replies = (await call.response)[Symbol.asyncIterator]()
    expect(`${(await replies.next()).value}`).toBe('one')
    call.end('two')
    expect(`${(await replies.next()).value}`).toBe('two')
  })

  test("Expect: 100-continue gets the upstream's answer, and a refused body is never asked for", async () => {
    const { url, seen } = await proxied(answerOk, 'tiers: { anonymous: { rate: 1/h } }')
    const ask = async () => {
      const call = begin(url, '/', { method: 'POST', headers: { expect: '100-continue', 'content-length': 4 } })
      call.on('continue', () => call.end('body'))
      return [(await call.answer()).status, call.writableEnded]
    }
    expect([await ask(), await ask()]).toEqual([
      [200, true],
      [429, false],
    ])
    expect(seen[0].body.toString()).toBe('body')
  })

  test('a length of zero written with more digits is no body', async () => {
    const { url, seen } = await proxied()
    const head = 'POST / HTTP/1.1\r\nHost: a\r\nConnection: close\r\nContent-Length: 00\r\n\r\n'
    expect(await (await rawClient(url, head)).ended).toMatch(/^HTTP\/1.1 200/)
    expect(seen[0].body).toHaveLength(0)
  })

  test('an offer of h2c is ignored, and its body forwarded', async () => {
    const { url, seen } = await proxied()
    const headers = { connection: 'Upgrade, HTTP2-Settings', upgrade: 'h2c', 'http2-settings': 'AAMAAABk' }
    expect(await statuses(url, ['/', { headers }], ['/', { method: 'POST', body: 'b', headers }])).toEqual([200, 200])
    expect(seen[1].body.toString()).toBe('b')
    expect(seen[1].headers).not.toHaveProperty('upgrade')
  })

  test('requests that are pipelined around such offers are all answered, in order', async () => {
    const { url } = await proxied(async (incoming, outgoing) =>
      outgoing.end(`${incoming.url} ${await text(incoming)};`),
    )
    const offer = 'Host: a\r\nConnection: Upgrade\r\nUpgrade: h2c\r\n'
    const client = await rawClient(
      url,
      `GET /1 HTTP/1.1\r\nHost: a\r\n\r\nPOST /2 HTTP/1.1\r\n${offer}Content-Length: 2\r\n\r\nhi` +
        `GET /3 HTTP/1.1\r\n${offer}\r\nGET /4 HTTP/1.1\r\nHost: a\r\nConnection: close\r\n\r\n`,
    )
    expect((await client.ended).match(/\/\d \w*;/g)).toEqual(['/1 ;', '/2 hi;', '/3 ;', '/4 ;'])
  })

  test('an answer that comes before a large upload ends reaches the client', async () => {
    const { url } = await proxied((_, outgoing) => outgoing.writeHead(401).end('who?'))
    const call = begin(url, '/', { method: 'POST', headers: { 'content-length': 10_000_000 } })
    call.write(Buffer.alloc(200_000))
    expect(await call.answer()).toMatchObject({ status: 401, text: 'who?' })
  })

  test('such an answer reaches it even if the upstream then hangs up on the upload', async () => {
    const upstream = await holdingUpstream()
    const { url } = await gatewayWith(`upstream: ${upstream.url}`)
    const call = begin(url, '/hold', { method: 'POST', headers: { 'content-length': 10_000_000 } })
    call.write(Buffer.alloc(200_000))
    await upstream.holding(1)
    let bytes = 0
    upstream.seen[0].on('data', (chunk) => {
      bytes += chunk.length
    })
    await eventually(() => bytes).toBe(200_000)
    // In one turn, so that the gateway writes to the closed socket before it reads the answer.
    call.socket.write(Buffer.alloc(1000))
    upstream.sockets[0].write('HTTP/1.1 401 Unauthorized\r\nContent-Length: 4\r\n\r\nwho?')
    upstream.sockets[0].resetAndDestroy()
    expect(await call.answer()).toMatchObject({ status: 401, text: 'who?' })
  })

  test('an end that reads nothing holds the other end back', async () => {
    const upstream = await holdingUpstream()
    const { url } = await gatewayWith(`upstream: ${upstream.url}`)
    const call = begin(url, '/hold', { method: 'POST' })
    const up = pour(call)
    await upstream.holding(1)
    const down = pour(upstream.held[0])
    await eventually(async () => {
      const before = up.bytes + down.bytes
      await sleep(200)
      return up.bytes + down.bytes - before
    }).toBe(0)
    // What is left in between is the kernel's socket buffers.
    expect(Math.max(up.bytes, down.bytes)).toBeLessThan(100e6)
  })
})

describe('request headers', () => {
  test('end-to-end ones pass, hop-by-hop ones go, and Host stays', async () => {
    const { url, seen } = await proxied()
    const kept = { host: 'shop.example', authorization: 'Bearer t', traceparent: '00-a-b-01', 'x-latin': 'caf\xe9' }
    const hop = {
      connection: 'x-hop',
      'x-hop': '1',
      'keep-alive': 'max=1',
      'proxy-authorization': 'Basic x',
      te: 'trailers',
    }
    await send(url, '/', { headers: { ...kept, ...hop, 'x-twice': ['a', 'b'], x_under: '1' } })
    expect(seen[0].headers).toMatchObject({ ...kept, 'x-twice': 'a, b', x_under: '1', connection: 'keep-alive' })
    expect(Object.keys(seen[0].headers).filter((name) => name in hop)).toEqual(['connection'])
  })

  test('the upstream may name its own Host', async () => {
    const upstream = await upstreamWith()
    const { url } = await gatewayWith(`upstream: { url: "${upstream.url}", host: inner.example }`)
    await send(url, '/', { headers: { host: 'shop.example' } })
    expect(upstream.seen[0].headers).toMatchObject({ host: 'inner.example', 'x-forwarded-host': 'shop.example' })
  })

  const claims = {
    host: 'shop.example',
    'x-forwarded-for': '203.0.113.9',
    'x-forwarded-proto': 'https',
    'x-forwarded-host': 'claimed.example',
    'x-real-ip': '203.0.113.9',
    x_forwarded_for: '203.0.113.9',
    forwarded: 'for=203.0.113.9',
  }

  test("a stranger's claims about itself are replaced", async () => {
    const { url, seen } = await proxied()
    await send(url, '/', { headers: claims })
    expect(JSON.stringify(seen[0].headers)).not.toMatch(/203\.0|claimed|https/)
    expect(seen[0].headers).toMatchObject({
      'x-forwarded-for': '127.0.0.1',
      'x-forwarded-proto': 'http',
      'x-forwarded-host': 'shop.example',
      'x-forwarded-port': new URL(url).port,
    })
  })

  test("a trusted proxy's are extended", async () => {
    const { url, seen } = await proxied(answerOk, 'trustedProxies: [127.0.0.1/32]')
    await send(url, '/', { headers: claims })
    const { x_forwarded_for: _, ...kept } = claims
    expect(seen[0].headers).toMatchObject({ ...kept, 'x-forwarded-for': '203.0.113.9, 127.0.0.1' })
  })

  test("both ends get the same request id, which is the client's if it is usable", async () => {
    const { url, seen } = await proxied()
    const ids = []
    for (const headers of [{}, { 'x-request-id': 'mine-1' }, { 'x-request-id': 'x'.repeat(500) }]) {
      ids.push((await send(url, '/', { headers })).headers['x-request-id'])
    }
    expect(ids).toEqual([expect.stringMatching(/^[\da-f-]{36}$/), 'mine-1', expect.stringMatching(/^[\da-f-]{36}$/)])
    expect(seen.map((request) => request.headers['x-request-id'])).toEqual(ids)
  })

  test('more than 2,000 of them all arrive', async () => {
    const { url, seen } = await proxied()
    await send(url, '/', { headers: Object.fromEntries(Array.from({ length: 2100 }, (_, n) => [`h${n}`, '1'])) })
    expect(seen[0].headers.h2099).toBe('1')
  })
})
