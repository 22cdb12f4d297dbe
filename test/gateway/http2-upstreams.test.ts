import { once } from 'node:events'
import { constants } from 'node:http2'
import { expect, test } from 'vitest'
import { makeCertificates } from '../support/certificates.ts'
import { gatewayWith } from '../support/gateway.ts'
import { answerOk, begin, eventually, send, upstreamWith } from '../support/gateway-http.ts'
import { http2Client, http2UpstreamWith } from '../support/http2.ts'

const { NGHTTP2_CANCEL, NGHTTP2_REFUSED_STREAM, NGHTTP2_INTERNAL_ERROR } = constants

const gatewayTo = ({ url }, settings = '') => gatewayWith(`upstream: { url: "${url}", protocol: h2, ${settings} }`)

async function holding(options = {}) {
  const held = []
  const handle = (incoming, outgoing) => (incoming.url === '/hold' ? held.push(outgoing) : answerOk(incoming, outgoing))
  return { ...(await http2UpstreamWith(handle, options)), held }
}

test("calls share a connection up to the service's limit on streams, and then open more", async () => {
  const upstream = await holding({ settings: { maxConcurrentStreams: 3 } })
  const { url } = await gatewayTo(upstream, 'concurrency: 100')
  const answers = Array.from({ length: 8 }, () => send(url, '/hold'))
  await eventually(() => upstream.held.length).toBe(8)
  for (const outgoing of upstream.held) outgoing.end('done')
  expect((await Promise.all(answers)).map(({ text }) => text)).toEqual(Array(8).fill('done'))
  await send(url)
  expect(upstream.sockets).toHaveLength(3)

  await send(url, '/', { headers: { authorization: 'Negotiate ticket' } })
  await send(url, '/', { headers: { 'x-large': 'x'.repeat(20_000) } })
  await eventually(() => upstream.sockets.map(({ destroyed }) => destroyed)).toEqual([false, false, false, true, true])
})

test('both directions stream at once, and trailers pass both ways', async () => {
  const upstream = await http2UpstreamWith((incoming, outgoing) => {
    outgoing.flushHeaders()
    outgoing.setTrailer('x-sum', '3')
    incoming.pipe(outgoing)
  })
  const { url } = await gatewayTo(upstream)
  const stream = http2Client(url).begin('/', { te: 'trailers' }, { waitForTrailers: true })
  stream.on('wantTrailers', () => stream.sendTrailers({ 'x-digest': 'd', 'x-spillway-caller': 'admin' }))
  await once(stream, 'response')
  for (const word of ['a', 'b']) {
    stream.write(word)
    expect(`${await once(stream, 'data')}`).toBe(word)
  }
  expect(await stream.end().answer).toMatchObject({ text: 'ab', trailers: { 'x-sum': '3' }, rstCode: 0 })
  expect([upstream.seen[0].headers.te, upstream.seen[0].rawTrailers]).toEqual(['trailers', ['x-digest', 'd']])

  const older = begin(url, '/', { method: 'POST' }).end('c')
  await older.answer()
  expect((await older.response).trailers).toEqual({ 'x-sum': '3' })
})

test('a call that the service has refused unread is sent again, whatever its method, and no other is', async () => {
  let mishap
  const upstream = await http2UpstreamWith((incoming, outgoing) => {
    const happen = mishap
    mishap = undefined
    if (happen) happen(incoming.stream)
    else incoming.pipe(outgoing)
  })
  const { url } = await gatewayTo(upstream)
  const after = async (happen, options = { method: 'POST', body: 'pay' }) => {
    await send(url)
    mishap = happen
    return (await send(url, '/', options)).status
  }
  const goAway = (code) => (stream) => stream.session.goaway(code, stream.id - 2)
  const hangUp = () => upstream.sockets.at(-1).resetAndDestroy()
  expect(await after((stream) => stream.close(NGHTTP2_REFUSED_STREAM))).toBe(200)
  expect(await after(goAway(0))).toBe(200)
  expect(await after(goAway(NGHTTP2_INTERNAL_ERROR))).toBe(200)
  expect(await after((stream) => stream.close(NGHTTP2_INTERNAL_ERROR))).toBe(502)
  expect(await after(hangUp)).toBe(502)
  expect(await after(hangUp, { method: 'GET' })).toBe(200)

  mishap = (stream) => stream.once('data', () => stream.close(NGHTTP2_REFUSED_STREAM))
  const streamed = http2Client(url).begin()
  streamed.write('first, ')
  await once(streamed, 'data')
  expect((await streamed.end('second').answer).text).toBe('first, second')
})

test('a body that is cut short never passes for a whole one, in either direction', async () => {
  const upstream = await http2UpstreamWith((incoming, outgoing) => {
    if (incoming.url === '/cut') outgoing.write('half', () => outgoing.destroy())
    else incoming.stream.on('data', () => {})
  })
  const { url } = await gatewayTo(upstream)
  await expect(send(url, '/cut')).rejects.toThrow()
  // Its request is still being written, and the service reads none of it.
  const blocked = http2Client(url).begin('/cut').end(Buffer.alloc(200_000))
  expect((await blocked.answer).rstCode).toBe(NGHTTP2_INTERNAL_ERROR)

  const upload = begin(url, '/', { method: 'POST' })
  upload.write('half')
  await eventually(() => upstream.seen.length).toBe(3)
  const { stream } = upstream.seen[2]
  const endedWhileOpen = new Promise((resolve) => stream.on('end', () => resolve(!stream.closed)).on('close', resolve))
  upload.destroy()
  expect(await endedWhileOpen).toBeFalsy()
  await eventually(() => stream.rstCode).toBe(NGHTTP2_CANCEL)
})

test("a thousand cancelled calls do not cost another client's call its connection", async () => {
  const upstream = await holding()
  const { url } = await gatewayTo(upstream, 'concurrency: 5000')
  const bystander = send(url, '/hold')
  for (let sent = 1; sent < 1250; sent += 250) {
    await eventually(() => upstream.held.length).toBe(sent)
    const { session, get } = http2Client(url)
    for (let call = 0; call < 250; call++) get('/hold')
    await eventually(() => upstream.held.length).toBe(sent + 250)
    session.destroy()
    await eventually(() => upstream.held.at(-1).stream.destroyed).toBe(true)
  }
  upstream.held[0].end('done')
  expect((await bystander).text).toBe('done')
})

test('a timeout is a 504, after which calls take a new connection', async () => {
  const upstream = await holding()
  const gateway = await gatewayTo(upstream, 'timeout: 300ms')
  expect((await send(gateway.url, '/hold')).status).toBe(504)
  await eventually(() => upstream.sockets[0].destroyed).toBe(true)
})

test('a service that speaks only HTTP/1.1 is a 502 that the log explains, and a reload mends', async () => {
  const upstream = await upstreamWith()
  const { url, logs, replacePolicy } = await gatewayTo(upstream)
  expect((await send(url)).status).toBe(502)
  expect(logs).toContainEqual(expect.objectContaining({ cause: 'The replica does not speak HTTP/2' }))
  await replacePolicy(`upstream: ${upstream.url}`)
  expect((await send(url)).status).toBe(200)
})

test.each(['/healthz', '/grpc.health.v1.Health/Check'])('%s is asked for over HTTP/2', async (path) => {
  const answering = (isWell) =>
    http2UpstreamWith(({ method }, outgoing) => {
      if (method === 'GET') outgoing.writeHead(isWell ? 200 : 503).end()
      else outgoing.end(Buffer.from([0, 0, 0, 0, 2, 8, isWell ? 1 : 2]))
    })
  const [well, unwell] = [await answering(true), await answering(false)]
  const { logs } = await gatewayWith(
    `upstream: { url: [${well.url}, ${unwell.url}], protocol: h2, healthCheck: ${path} }`,
  )
  await eventually(() => logs.filter(({ state }) => state === 'ejected')).toMatchObject([{ replica: unwell.url }])
  expect(well.seen[0].method).toBe(path === '/healthz' ? 'GET' : 'POST')
  await eventually(() => well.sockets[0].destroyed).toBe(true)
})

test('a WebSocket to a service that offers only h2 by ALPN is a 502, and ejects no replica', async () => {
  const files = makeCertificates()
  const { url } = await http2UpstreamWith(undefined, { tls: files })
  const gateway = await gatewayWith(`upstream: { url: "${url}", protocol: h2, ca: ca }`, { files })
  const headers = { connection: 'upgrade', upgrade: 'websocket' }
  expect((await send(gateway.url, '/', { headers })).status).toBe(502)
  expect(gateway.logs.filter(({ state }) => state === 'ejected')).toEqual([])
})
