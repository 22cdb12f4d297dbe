import { randomBytes } from 'node:crypto'
import { once } from 'node:events'
import { setTimeout as sleep } from 'node:timers/promises'
import { describe, expect, onTestFinished, test } from 'vitest'
import { WebSocket, WebSocketServer } from 'ws'
import { gatewayWith } from '../support/gateway.ts'
import { begin, eventually, holdingUpstream, rawClient, send, upstreamWith } from '../support/gateway-http.ts'

const EVENTS = { 'content-type': 'text/event-stream; charset=utf-8' }

async function streaming(settings = '', policy = '') {
  const upstream = await holdingUpstream()
  const sockets = new WebSocketServer({
    server: upstream.server,
    handleProtocols: (offered) => [...offered].at(-1),
    verifyClient: ({ req }) => req.url !== '/private',
  })
  const peers = []
  sockets.on('connection', (peer, request) => {
    peers.push(Object.assign(peer, { request }))
    peer.on('message', (data) => peer.send(data))
  })
  const gateway = await gatewayWith(`upstream: { url: "${upstream.url}", concurrency: 1, ${settings} }\n${policy}`)
  const subscribe = async (headers = {}) => {
    const client = begin(gateway.url, '/hold', { headers }).end()
    await upstream.holding(upstream.held.length + 1)
    const service = upstream.held.at(-1)
    service.writeHead(200, EVENTS).flushHeaders()
    return { client, service, response: await client.response }
  }
  const streams = (count) => eventually(() => gateway.metric('spillway_streams')).toBe(count)
  return { ...upstream, ...gateway, peers, subscribe, streams }
}

/** Resolves to the open socket, or to the status that refused it. */
function dial(url, protocols = [], options = {}) {
  const socket = new WebSocket(url.replace('http', 'ws'), protocols, options)
  onTestFinished(() => socket.terminate())
  return new Promise((resolve, reject) => {
    socket.on('open', () => resolve(socket)).on('error', reject)
    socket.on('unexpected-response', (_, response) => resolve(response.statusCode))
  })
}

describe('event streams', () => {
  test('headers and each event arrive at once, no slot is held, and no deadline cuts an idle one', async () => {
    const { url, subscribe, metric } = await streaming('timeout: 1s', 'server: { stallTimeout: 100ms }')
    const { service, response } = await subscribe()
    expect([await metric('spillway_in_flight'), await metric('spillway_streams')]).toEqual([0, 1])
    expect((await send(url)).status).toBe(200)
    await sleep(1100)
    service.write('data: one\n\n')
    expect(`${await once(response, 'data')}`).toBe('data: one\n\n')
  })

  test('when either end drops, the other closes', async () => {
    const { subscribe, streams } = await streaming()
    const [first, second] = [await subscribe(), await subscribe()]
    first.client.destroy()
    await once(first.service, 'close')
    second.service.destroy()
    await expect(once(second.response.resume(), 'end')).rejects.toThrow('aborted')
    await streams(0)
  })

  test('one over maxStreams is refused: before the upstream if it asked for events, and after if not', async () => {
    const { url, seen, subscribe, streams } = await streaming('maxStreams: 1')
    const first = await subscribe({ accept: 'text/event-stream' })
    expect((await send(url, '/hold', { headers: { accept: 'text/event-stream' } })).status).toBe(503)
    expect(seen).toHaveLength(1)
    const unannounced = await subscribe()
    expect(unannounced.response).toMatchObject({ statusCode: 503, headers: { 'retry-after': expect.any(String) } })
    await eventually(() => unannounced.service.destroyed).toBe(true)
    first.service.end()
    await streams(0)
    expect((await subscribe()).response.statusCode).toBe(200)
  })

  test('any other response that waits long for its body still gets its headers', async () => {
    const { url, held, holding } = await streaming()
    const client = begin(url, '/hold').end()
    await holding(1)
    held[0].flushHeaders()
    expect((await client.response).statusCode).toBe(200)
  })

  test('a healthy mix of quick calls, slow calls and streams is never shed by the upstream limit', async () => {
    const upstream = await upstreamWith(({ url }, outgoing) => {
      if (url === '/events') outgoing.writeHead(200, EVENTS).flushHeaders()
      else setTimeout(() => outgoing.end(), Number(url.slice(1)))
    })
    const { url, metric } = await gatewayWith(`upstream: ${upstream.url}`)
    const answers = []
    for (let round = 0; round < 40; round++) {
      answers.push(send(url, '/200'), begin(url, '/events').end().response)
      for (let call = 0; call < 4; call++) await send(url, '/1')
    }
    await Promise.all(answers)
    expect(await metric('spillway_shed_total', { cause: 'upstream' })).toBe(0)
  })
})

describe('WebSockets', () => {
  test('the upstream chooses the subprotocol and sees the headers, and a second upgrade is over quota', async () => {
    const { url, peers } = await streaming('', 'tiers: { anonymous: { rate: 1/h } }')
    const socket = await dial(`${url}/chat?room=1`, ['a', 'b'], { headers: { authorization: 'Bearer t' } })
    expect(socket.protocol).toBe('b')
    expect(peers[0].request).toMatchObject({
      url: '/chat?room=1',
      headers: { authorization: 'Bearer t', 'x-priority': 'interactive', 'x-forwarded-for': '127.0.0.1' },
    })
    expect(await dial(url, ['a', 'b'])).toBe(429)
  })

  test('large messages and close codes pass, with no slot held', async () => {
    const { url, peers, metric, streams } = await streaming()
    const socket = await dial(url)
    const message = randomBytes(3_000_000)
    socket.send(message)
    expect((await once(socket, 'message'))[0].equals(message)).toBe(true)
    expect([await metric('spillway_in_flight'), await metric('spillway_streams')]).toEqual([0, 1])
    peers[0].close(4001, 'bye')
    expect((await once(socket, 'close')).map(String)).toEqual(['4001', 'bye'])
    await streams(0)
  })

  test('when either end drops, the other closes and its place and lease come back', async () => {
    const { url, peers, streams } = await streaming('maxStreams: 1', 'limits: { open: { concurrent: 2 } }')
    for (const drop of ['client', 'upstream', 'client']) {
      const socket = await dial(url)
      expect(await dial(url)).toBe(503)
      const [dropped, other] = drop === 'client' ? [socket, peers.at(-1)] : [peers.at(-1), socket]
      dropped.terminate()
      await once(other, 'close')
      await streams(0)
    }
  })

  test("the upstream's refusal is passed on, and a dead upstream never gives 101", async () => {
    const { url, stop, streams } = await streaming()
    expect(await dial(`${url}/private`)).toBe(401)
    stop()
    expect(await dial(url)).toBe(502)
    await streams(0)
  })

  const handshake = 'GET /hold HTTP/1.1\r\nHost: a\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n'

  test('a client that leaves during the handshake cancels it', async () => {
    const upstream = await holdingUpstream()
    const { url, metric } = await gatewayWith(`upstream: ${upstream.url}`)
    const client = await rawClient(url, handshake)
    await upstream.holding(1)
    client.destroy()
    await once(upstream.held[0], 'close')
    expect(await metric('spillway_streams')).toBe(0)
  })

  test('bytes sent after a handshake that the upstream declines never reach it', async () => {
    const upstream = await upstreamWith()
    const { url } = await gatewayWith(`upstream: ${upstream.url}`)
    const client = await rawClient(url, `${handshake}GET /unlimited HTTP/1.1\r\nHost: a\r\n\r\n`)
    expect(await client.ended).toMatch(/^HTTP\/1.1 200/)
    expect(upstream.seen.map((request) => request.url)).toEqual(['/hold'])
  })
})
