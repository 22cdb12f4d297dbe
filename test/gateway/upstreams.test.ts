import { describe, expect, test } from 'vitest'
import { askApi, TOKEN } from '../admin/rig.ts'
import { makeCertificates } from '../support/certificates.ts'
import { gatewayWith } from '../support/gateway.ts'
import {
  answerOk,
  eventually,
  holdingUpstream,
  rawUpstream,
  send,
  statuses,
  upstreamWith,
} from '../support/gateway-http.ts'

const OK = 'HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n'
const LARGE_POST = { method: 'POST', body: Buffer.alloc(500_000) }

async function deadUpstream() {
  const upstream = await upstreamWith()
  upstream.stop()
  return upstream
}

describe('retries', () => {
  test("an upstream's 503 is passed on and never retried", async () => {
    const upstream = await upstreamWith((_, outgoing) => outgoing.writeHead(503, { 'retry-after': '1' }).end('busy'))
    const { url } = await gatewayWith(`upstream: ${upstream.url}`)
    expect(await send(url)).toMatchObject({ status: 503, text: 'busy', headers: { 'retry-after': '1' } })
    expect(upstream.seen).toHaveLength(1)
  })

  test('a call that times out is made once, cancelled, and answered 504', async () => {
    const upstream = await holdingUpstream()
    const { url } = await gatewayWith(`upstream: { url: "${upstream.url}", timeout: 500ms }`)
    expect((await send(url, '/hold')).json()).toMatchObject({ status: 504 })
    await eventually(() => upstream.held.map((outgoing) => outgoing.destroyed)).toEqual([true])
    expect(upstream.sockets).toHaveLength(1)
  })

  /** Answers the first request on each connection, and closes on the second, as if its idle timer had just fired. */
  async function closingUpstream() {
    const methods = []
    const used = new Set()
    const upstream = await rawUpstream((socket, text) => {
      methods.push(text.split(' ')[0])
      if (used.has(socket)) socket.destroy()
      else socket.write(OK)
      used.add(socket)
    })
    return { methods, ...(await gatewayWith(`upstream: ${upstream.url}`)) }
  }

  test('on a stale keep-alive socket, GET and PUT are sent again', async () => {
    const { url, methods } = await closingUpstream()
    expect(await statuses(url, '/', '/', ['/', { method: 'PUT', body: 'b' }])).toEqual([200, 200, 200])
    expect(methods).toEqual(['GET', 'GET', 'GET', 'PUT', 'PUT'])
  })

  test('on a stale keep-alive socket, POST is never sent twice', async () => {
    const { url, methods } = await closingUpstream()
    expect(await statuses(url, '/', ['/', { method: 'POST', body: 'b' }])).toEqual([200, 502])
    expect(methods).toEqual(['GET', 'POST'])
  })

  test('a GET that kills a new connection is not sent again', async () => {
    const upstream = await rawUpstream((socket) => socket.destroy())
    const { url } = await gatewayWith(`upstream: ${upstream.url}`)
    expect((await send(url)).status).toBe(502)
    expect(upstream.sockets).toHaveLength(1)
  })
})

describe('replicas', () => {
  test('an unreachable upstream gives a 502 that reveals nothing and costs nothing, and the log has the cause', async () => {
    const dead = await deadUpstream()
    const { url, logs } = await gatewayWith(`upstream: ${dead.url}\ntiers: { anonymous: { rate: 1/h } }`)
    const answer = await send(url)
    expect(answer).toMatchObject({ status: 502, headers: { 'content-type': 'application/problem+json' } })
    expect(answer.text).not.toMatch(new RegExp(`127\\.0|${dead.port}|ECONN`))
    expect(logs).toContainEqual(expect.objectContaining({ url: dead.url, code: 'ECONNREFUSED' }))
    expect(logs).toContainEqual(expect.objectContaining({ status: 502, requestId: answer.headers['x-request-id'] }))
    await upstreamWith(answerOk, { port: dead.port })
    expect(await statuses(url, '/', '/')).toEqual([200, 429])
  })

  test('the one with the least in flight gets the call', async () => {
    // The held call is of the same route as the rest, since long calls are balanced apart from quick ones.
    const handle = (incoming, outgoing) => incoming.url.endsWith('?hold') || answerOk(incoming, outgoing)
    const replicas = [await upstreamWith(handle), await upstreamWith(handle)]
    const { url } = await gatewayWith(`upstream: [${replicas.map((replica) => replica.url)}]`)
    const calls = () => replicas.map(({ seen }) => seen.length).sort()
    await statuses(url, '/', '/', '/', '/')
    expect(calls()).toEqual([2, 2])
    send(url, '/?hold').catch(() => {})
    await eventually(calls).toEqual([2, 3])
    await statuses(url, '/', '/', '/', '/')
    expect(calls()).toEqual([3, 6])
  })

  test.each([
    ['calls', {}, {}],
    ['large uploads', LARGE_POST, {}],
    ['event streams', {}, { 'content-type': 'text/event-stream' }],
  ])(
    'one that answers %s with 500 is ejected, and the API, the metric and the log say so',
    async (_, options, headers) => {
      const good = await upstreamWith()
      const bad = await upstreamWith((incoming, outgoing) =>
        incoming.resume().on('end', () => outgoing.writeHead(500, headers).end()),
      )
      const env = { SPILLWAY_ADMIN_TOKEN: TOKEN }
      const { url, adminUrl, metric, logs } = await gatewayWith(`upstream: [${good.url}, ${bad.url}]`, { env })
      const isUp = ({ url: replica }) => metric('spillway_replica_up', { replica })
      await eventually(() => send(url, '/', options).then(() => isUp(bad))).toBe(0)

      const change = { kind: 'replica', replica: bad.url, state: 'ejected', reason: 'failing' }
      expect(await isUp(good)).toBe(1)
      expect((await askApi(adminUrl, 'shedding')).body.upstreams).toMatchObject([
        {
          replicas: [{ state: 'healthy' }, { url: bad.url, state: 'ejected' }],
          changes: expect.arrayContaining([expect.objectContaining(change)]),
        },
      ])
      expect(logs).toContainEqual(expect.objectContaining({ ...change, level: 'warn', message: 'shedding changed' }))
    },
  )

  test('one that was dead returns by answering a large upload, when there is no other kind of call', async () => {
    const [live, dead] = [await upstreamWith(), await deadUpstream()]
    const { url, metric } = await gatewayWith(`upstream: [${live.url}, ${dead.url}]`)
    const upAfterUpload = () => send(url, '/', LARGE_POST).then(() => metric('spillway_replica_up'))
    await eventually(upAfterUpload).toBe(1)
    await upstreamWith(answerOk, { port: dead.port })
    await eventually(upAfterUpload).toBe(2)
  })

  test('a dead one costs no request, even a large POST, and is used again when it is back', async () => {
    const [live, dead] = [await upstreamWith(), await deadUpstream()]
    const { url, metric } = await gatewayWith(`upstream: [${live.url}, ${dead.url}]`)
    const post = ['/', LARGE_POST]
    expect(await statuses(url, post, post, post, '/')).toEqual([200, 200, 200, 200])
    expect(live.seen.map(({ body }) => body.length)).toEqual([500_000, 500_000, 500_000, 0])
    expect(await metric('spillway_replica_up')).toBe(1)

    const revived = await upstreamWith(answerOk, { port: dead.port })
    await eventually(() => send(url).then(() => metric('spillway_replica_up'))).toBe(2)
    expect(revived.seen).not.toEqual([])
  })

  test('there is no hidden queue at 128 connections', async () => {
    const upstream = await holdingUpstream()
    const { url } = await gatewayWith(`upstream: { url: "${upstream.url}", concurrency: 500 }`)
    const answers = Array.from({ length: 150 }, () => send(url, '/hold'))
    await upstream.holding(150)
    for (const outgoing of upstream.held) outgoing.end()
    expect(new Set((await Promise.all(answers)).map(({ status }) => status))).toEqual(new Set([200]))
  })
})

describe('TLS', () => {
  const { ca, cert, key } = makeCertificates()

  test('a private authority is trusted only when named, and Host has no say in the check', async () => {
    const upstream = await upstreamWith(answerOk, { tls: { cert, key } })
    const trusting = await gatewayWith(`upstream: { url: "${upstream.url}", ca: ca.pem }`, { files: { 'ca.pem': ca } })
    const hosts = ['a.example', 'b.example'].map((host) => ['/', { headers: { host } }])
    expect(await statuses(trusting.url, ...hosts)).toEqual([200, 200])
    expect(upstream.sockets).toHaveLength(1)
    expect((await send((await gatewayWith(`upstream: ${upstream.url}`)).url)).status).toBe(502)
  })

  test("an address's certificate must match the upstream's `host`", async () => {
    const upstream = await upstreamWith(answerOk, { tls: { cert, key } })
    const policy = (host) => `upstream: { url: "${upstream.url}", ca: ca.pem, host: ${host} }`
    const gateway = await gatewayWith(policy('other.example'), { files: { 'ca.pem': ca } })
    expect((await send(gateway.url)).status).toBe(502)
    await gateway.replacePolicy(policy('localhost'))
    expect((await send(gateway.url)).status).toBe(200)
  })

  test('the listener serves it, and takes a new certificate on a reload', async () => {
    const upstream = await upstreamWith()
    const renewed = makeCertificates()
    const files = { 'a.pem': cert, 'a.key': key, 'b.pem': renewed.cert, 'b.key': renewed.key }
    const policy = (name) => `upstream: ${upstream.url}\nserver: { tls: { cert: ${name}.pem, key: ${name}.key } }`
    const gateway = await gatewayWith(policy('a'), { files })
    await expect(send(gateway.url.replace('https', 'http'))).rejects.toThrow()
    expect((await send(gateway.url, '/', { ca })).status).toBe(200)
    expect(upstream.seen[0].headers['x-forwarded-proto']).toBe('https')
    await gateway.replacePolicy(policy('b'))
    expect((await send(gateway.url, '/', { ca: renewed.ca })).status).toBe(200)
  })
})
