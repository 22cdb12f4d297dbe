import { execFile } from 'node:child_process'
import { once } from 'node:events'
import { constants } from 'node:http2'
import { join } from 'node:path'
import { promisify } from 'node:util'
import { expect, test } from 'vitest'
import { makeCertificates } from '../support/certificates.ts'
import { gatewayWith } from '../support/gateway.ts'
import { answerOk, eventually, holdingUpstream, pour, rawClient, upstreamWith } from '../support/gateway-http.ts'
import { http2Client, http2UpstreamWith } from '../support/http2.ts'

const { NGHTTP2_CANCEL, NGHTTP2_INTERNAL_ERROR, NGHTTP2_HTTP_1_1_REQUIRED } = constants

test.each(['http', 'https'])('curl gets through in all four pairings of protocols, over %s', async (scheme) => {
  const files = scheme === 'https' ? makeCertificates() : undefined
  const echo = (incoming, outgoing) => incoming.pipe(outgoing.writeHead(200, { 'x-spoken': incoming.httpVersion }))
  const [one, two] = [await upstreamWith(echo, { tls: files }), await http2UpstreamWith(echo, { tls: files })]
  const ca = files ? ', ca: ca' : ''
  const policy = `upstream: { url: "${one.url}"${ca} }
upstreams: { two: { url: "${two.url}", protocol: h2${ca} } }
endpoints: [{ match: /two, upstream: two }]
${files ? 'server: { tls: { cert: cert, key: key } }' : ''}`
  const body = 'x'.repeat(600_000)
  const { url, folder } = await gatewayWith(policy, { files: { ...files, body } })
  const curl = async (version, path) => {
    const options = [
      '-sS',
      '--noproxy',
      '*',
      '--cacert',
      join(folder, files ? 'ca' : 'body'),
      '--data-binary',
      `@${join(folder, 'body')}`,
    ]
    const { stdout } = await promisify(execFile)('curl', [...options, '-D-', version, url + path])
    return [/^HTTP\/(\S+) 200/m.exec(stdout)[1], /x-spoken: (\S+)/.exec(stdout)[1], stdout.endsWith(`\r\n${body}`)]
  }
  const http2 = files ? '--http2' : '--http2-prior-knowledge'
  expect(await curl('--http1.1', '/one')).toEqual(['1.1', '1.1', true])
  expect(await curl('--http1.1', '/two')).toEqual(['1.1', '2.0', true])
  expect(await curl(http2, '/one')).toEqual(['2', '1.1', true])
  expect(await curl(http2, '/two')).toEqual(['2', '2.0', true])
  const { host } = new URL(url)
  expect(one.seen[1].headers).toMatchObject({ host, via: '2.0 spillway', 'x-forwarded-proto': scheme })
  expect(two.seen[0].headers).toMatchObject({ ':authority': host, ':scheme': scheme, 'x-forwarded-for': '127.0.0.1' })
})

test("each stream is a request, with its own quota and its own run of a plugin's hooks", async () => {
  const hooks = []
  const plugin = async (app) => {
    app.addHook('onRequest', async (request) => void hooks.push(request.ip))
    app.addHook('onResponse', async (_, reply) => void hooks.push(reply.statusCode))
    app.get('/own', async () => 'mine')
  }
  const policy = `upstream: ${(await upstreamWith()).url}\nlimits: { few: { rate: 2/h } }`
  const { get } = http2Client((await gatewayWith(policy, { plugins: [plugin] })).url)
  const answers = await Promise.all([get('/own'), get('/a'), get('/b')])
  expect(answers.map(({ text }) => text)).toEqual(['mine', 'ok', expect.stringContaining('over quota')])
  await eventually(() => hooks.toSorted()).toEqual(['127.0.0.1', '127.0.0.1', '127.0.0.1', 200, 200, 429])
})

test('headers that HTTP/1.1 allows reach an HTTP/2 client, and its own reach the service', async () => {
  const upstream = await upstreamWith(({ url }, outgoing) => {
    if (url === '/empty') return outgoing.writeHead(204, { 'content-length': 2, 'x-padded': 'a ' }).end()
    outgoing.setHeader('x-content-type-options', ['nosniff', 'nosniff']).setHeader('set-cookie', ['a=1', 'b=2'])
    outgoing.setHeader('x-large', 'x'.repeat(60_000)).setHeader('x-name', 'caf\xe9').end(Buffer.from('ok'))
  })
  const { get, begin } = http2Client((await gatewayWith(`upstream: ${upstream.url}`)).url, {
    settings: { maxHeaderListSize: 1 << 20 },
  })
  const many = Object.fromEntries(Array.from({ length: 300 }, (_, index) => [`x-${index}`, 'a']))
  const { headers } = await get('/', { ...many, cookie: ['a=1', 'b=2'], ':authority': 'shop', host: 'other' })
  expect(headers).toMatchObject({
    'x-content-type-options': 'nosniff',
    'set-cookie': ['a=1', 'b=2'],
    'x-name': 'caf\xe9',
  })
  expect(upstream.seen[0].headers).toMatchObject({ ...many, cookie: 'a=1; b=2', host: 'shop' })

  expect(await get('/empty')).toMatchObject({ status: 204, headers: { 'x-padded': 'a' } })

  const asking = begin('/', { expect: '100-continue' })
  await once(asking, 'continue')
  expect((await asking.end('body').answer).status).toBe(200)
})

test('a stream that breaks a limit is answered, and its connection goes on', async () => {
  const upstream = await holdingUpstream()
  const server =
    'server: { maxHeaderSize: 1KB, maxBodySize: 1KB, stallTimeout: 50ms, maxConnections: 2, idleTimeout: 200ms }'
  const { url } = await gatewayWith(`upstream: ${upstream.url}\n${server}`)
  const { get, begin, session, goaway } = http2Client(url)
  const statusOf = async (answer) => (await answer).status
  const answered = async (stream) => {
    await once(stream, 'response')
    return statusOf(stream.end().answer)
  }
  expect(await statusOf(get('/', { 'x-large': 'x'.repeat(2000) }))).toBe(431)
  expect(await statusOf(get('/', { ':method': 'BREW' }))).toBe(400)
  expect(await statusOf(get('/a/../b', { ':method': 'HEAD' }))).toBe(400)
  expect(await statusOf(get('/', { expect: 'more' }))).toBe(417)
  expect(await statusOf(begin().end('x'.repeat(2000)).answer)).toBe(413)
  expect(await answered(begin('/', { 'content-length': 0, ':authority': 'a,b' }))).toBe(400)
  const stalled = begin('/', { 'content-length': 5 })
  expect((await once(stalled, 'response'))[0][':status']).toBe(408)
  stalled.close(NGHTTP2_CANCEL)
  const tunnel = session.request({ ':method': 'CONNECT', ':authority': 'shop:443' }).end().resume()
  expect((await once(tunnel, 'response'))[0][':status']).toBe(501)
  expect(await statusOf(get('/', { ':method': 'HEAD' }))).toBe(200)

  const holding = [get('/hold'), get('/hold')]
  await upstream.holding(2)
  expect(await statusOf(get())).toBe(503)
  for (const outgoing of upstream.held) outgoing.end()
  expect(await Promise.all(holding.map(statusOf))).toEqual([200, 200])

  expect(session.remoteSettings.maxConcurrentStreams).toBe(1000)
  const pings = setInterval(() => session.destroyed || session.ping(() => {}), 20)
  await goaway().finally(() => clearInterval(pings))
})

test('a body that either end cuts short is seen to be broken, and costs no other stream anything', async () => {
  const upstream = await upstreamWith((incoming, outgoing) => {
    if (incoming.url === '/cut') outgoing.write('half', () => outgoing.destroy())
    else if (incoming.url === '/endless') pour(outgoing)
    else answerOk(incoming, outgoing)
  })
  const { url, metric } = await gatewayWith(`upstream: ${upstream.url}\nserver: { stallTimeout: 300ms }`)
  const { get, begin } = http2Client(url)
  expect(await get('/cut')).toMatchObject({ status: 200, rstCode: NGHTTP2_INTERNAL_ERROR })

  const upload = begin('/upload', {}, { waitForTrailers: true })
  upload.write(Buffer.alloc(100_000))
  await eventually(() => upstream.seen.length).toBe(2)
  upload.destroy()
  await eventually(() => upstream.seen[1].destroyed).toBe(true)
  expect(upstream.seen[1].complete).toBe(false)

  const unread = begin('/endless').end().pause()
  expect((await get()).text).toBe('ok')
  expect((await unread.answer).rstCode).toBe(NGHTTP2_INTERNAL_ERROR)
  await eventually(() => metric('spillway_streams')).toBe(0)
})

test('a stream that is reset unread, or never ended, does not keep its connection from going idle', async () => {
  const upstream = await holdingUpstream()
  const policy = `upstream: { url: "${upstream.url}", concurrency: 1 }\nserver: { stallTimeout: 200ms, idleTimeout: 100ms }`
  const { url, metric } = await gatewayWith(policy)
  const { get, begin, goaway } = http2Client(url)
  const closed = goaway()
  get('/hold')
  await upstream.holding(1)
  const waiting = begin('/', {}, { waitForTrailers: true })
  await new Promise((written) => waiting.write(Buffer.alloc(200_000), written))
  await eventually(() => metric('spillway_queued')).toBe(1)
  waiting.destroy()
  await eventually(() => metric('spillway_queued')).toBe(0)
  const unended = begin('/a/../b', { 'content-type': 'application/grpc', 'content-length': 0 })
  upstream.held[0].end()
  await closed
  expect(unended.got.headers['grpc-status']).toBe('3')
})

test("rules read an HTTP/2 request's body, and do not wait for a gRPC stream's", async () => {
  const upstream = await http2UpstreamWith((incoming, outgoing) => incoming.pipe(outgoing))
  const policy = `upstream: { url: "${upstream.url}", protocol: h2 }\nlimits: { each: { per: body.user, rate: 1/h } }`
  const { begin } = http2Client((await gatewayWith(policy)).url)
  const post = (user) => begin('/', { 'content-type': 'application/json' }).end(`{"user":"${user}"}`).answer
  const answers = [await post('a'), await post('b'), await post('a')]
  expect(answers).toMatchObject([{ text: '{"user":"a"}' }, { text: '{"user":"b"}' }, { status: 429 }])
  const stream = begin('/', { 'content-type': 'application/grpc' })
  stream.write('\0\0\0\0\x05first')
  expect(`${await once(stream, 'data')}`).toBe('\0\0\0\0\x05first')
})

test('a batch that calls itself gRPC is read on its way to an HTTP/1.1 upstream', async () => {
  const upstream = await upstreamWith()
  const { url } = await gatewayWith(`upstream: ${upstream.url}\nlimits: { each: { per: body.user, rate: 1/h } }`)
  const call = http2Client(url).begin('/', { 'content-type': 'application/grpc' }).end('[{"user":"a"},{"user":"a"}]')
  expect((await call.answer).headers['grpc-status']).toBe('8')
})

test('a client that leaves ends its calls', async () => {
  const upstream = await holdingUpstream()
  const { url } = await gatewayWith(`upstream: ${upstream.url}`)
  const leaving = http2Client(url)
  leaving.get('/hold')
  await upstream.holding(1)
  leaving.session.destroy()
  await once(upstream.held[0], 'close')
  expect(upstream.held[0].writableEnded).toBe(false)
})

test('a client that cancels much is sent to a new connection, and keeps its open call', async () => {
  const upstream = await holdingUpstream()
  const { url } = await gatewayWith(`upstream: { url: "${upstream.url}", concurrency: 1 }`)
  const { get, begin, goaway } = http2Client(url)
  const kept = get('/hold')
  await upstream.holding(1)
  const streams = Array.from({ length: 500 }, () => begin('/hold', { 'content-length': 1 }))
  await get('/a/../b')
  for (const stream of streams) stream.close(NGHTTP2_CANCEL)
  expect((await goaway())[0]).toBe(0)
  upstream.held[0].end('done')
  expect((await kept).text).toBe('done')

  const frame = (type, flags, id, payload) => {
    const head = Buffer.from([0, 0, payload.length, type, flags, 0, 0, id >> 8, id & 255])
    return Buffer.concat([head, Buffer.from(payload)]).toString('latin1')
  }
  const openAndReset = (id) => frame(1, 5, id, [0x82, 0x86, 0x84, 1, 1, 97]) + frame(3, 0, id, [0, 0, 0, 8])
  const flood = Array.from({ length: 1200 }, (_, index) => openAndReset(2 * index + 1)).join('')
  const client = await rawClient(url, `PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n${frame(4, 0, 0, [])}${flood}`)
  await eventually(() => client.text).toContain('\0\0\x08\x07\0\0\0\0\0')
  expect(upstream.seen.length).toBe(1)
})

test('a sign-in lasts for its stream, and one of several steps is sent to HTTP/1.1', async () => {
  const upstream = await upstreamWith(({ headers }, outgoing) => {
    if (headers.authorization === 'NTLM first') outgoing.writeHead(401, { 'www-authenticate': 'NTLM second' })
    outgoing.end()
  })
  const { get } = http2Client((await gatewayWith(`upstream: ${upstream.url}`)).url)
  expect((await get('/', { authorization: 'Negotiate ticket' })).status).toBe(200)
  await get()
  expect(upstream.seen[1].socket).not.toBe(upstream.seen[0].socket)
  expect((await get('/', { authorization: 'NTLM first' })).rstCode).toBe(NGHTTP2_HTTP_1_1_REQUIRED)
})

test('a drain sends GOAWAY, lets streams finish, and cuts off what is left', async () => {
  const upstream = await holdingUpstream()
  const gateway = await gatewayWith(`upstream: ${upstream.url}\nserver: { drainDelay: 1min }`)
  const { get, goaway } = http2Client(gateway.url)
  const [quick, endless] = [get('/hold'), upstream.holding(1).then(() => get('/hold'))]
  await upstream.holding(2)
  const hurry = new AbortController()
  const closed = gateway.close(hurry.signal)
  await goaway()
  upstream.held[0].end('done')
  expect((await quick).text).toBe('done')

  const late = http2Client(gateway.url)
  expect((await Promise.all([late.get(), late.goaway()]))[0].text).toBe('ok')
  hurry.abort()
  await closed
  expect((await endless).status).toBeUndefined()
  expect(gateway.logs).toContainEqual(expect.objectContaining({ requests: 1 }))
})
