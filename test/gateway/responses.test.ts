import { gzipSync } from 'node:zlib'
import { expect, test } from 'vitest'
import { gatewayWith } from '../support/gateway.ts'
import { begin, rawClient, rawUpstream, send, upstreamWith } from '../support/gateway-http.ts'

async function answeredWith(text) {
  const upstream = await rawUpstream((socket) => socket.end(text, 'latin1'))
  return send((await gatewayWith(`upstream: ${upstream.url}`)).url)
}

test('status, reason, cookies, Location and odd bytes pass, and hop-by-hop headers go', async () => {
  const disposition = `attachment; filename="${Buffer.from('報告.txt').toString('latin1')}"`
  const lines = ['HTTP/1.1 302 Over There', 'Content-Length: 2', `Content-Disposition: ${disposition}`]
  lines.push('Location: /a/b', 'Set-Cookie: a=1', 'Set-Cookie: b=2', 'Connection: x-hop', 'X-Hop: 1', 'Trailer: X-Sum')
  const answer = await answeredWith(`${lines.join('\r\n')}\r\n\r\nok`)
  expect(answer).toMatchObject({ status: 302, reason: 'Over There', text: 'ok' })
  expect(answer.headers).toMatchObject({
    location: '/a/b',
    'set-cookie': ['a=1', 'b=2'],
    'content-disposition': disposition,
  })
  for (const name of ['x-hop', 'trailer', 'content-type']) expect(answer.headers).not.toHaveProperty(name)
})

test.each([
  ['a body that ends with the connection', 'HTTP/1.0 200 OK\r\n\r\nall', 200, 'all'],
  ['a 304 that states a length', 'HTTP/1.1 304 Not Modified\r\nContent-Length: 9\r\n\r\n', 304, ''],
  ['a 204', 'HTTP/1.1 204 No Content\r\n\r\n', 204, ''],
  ['an answer after 103', 'HTTP/1.1 103 Early Hints\r\n\r\nHTTP/1.1 200 OK\r\nContent-Length: 1\r\n\r\na', 200, 'a'],
  ['60 KB of headers', `HTTP/1.1 200 OK\r\nConnection: x\r\nX: ${'x'.repeat(60_000)}\r\n\r\na`, 200, 'a'],
])('%s is passed on', async (_, raw, status, text) => {
  expect(await answeredWith(raw)).toMatchObject({ status, text })
})

test.each([
  ['a control character in a header', 'HTTP/1.1 200 OK\r\nX: a\x01\x7fb\r\nContent-Length: 0\r\n\r\n'],
  ['a space in a header name', 'HTTP/1.1 200 OK\r\nX Y: a\r\nContent-Length: 0\r\n\r\n'],
  ['two lengths', 'HTTP/1.1 200 OK\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\nab'],
  ['not HTTP', 'hello\r\n\r\n'],
  ['an impossible status', 'HTTP/1.1 700 What\r\nContent-Length: 0\r\n\r\n'],
  ['a 101 that nobody asked for', 'HTTP/1.1 101 Switching\r\nConnection: upgrade\r\nUpgrade: websocket\r\n\r\n'],
  [
    'a head and no body',
    'HTTP/1.1 200 OK\r\nContent-Length: 9\r\nContent-Encoding: gzip\r\nCache-Control: public\r\n\r\n',
  ],
])('%s gives a clean 502', async (_, raw) => {
  const answer = await answeredWith(raw)
  expect(answer.json()).toMatchObject({ status: 502 })
  for (const name of ['content-encoding', 'cache-control']) expect(answer.headers).not.toHaveProperty(name)
})

test.each([
  ['declares its length', 'Content-Length: 4', 'late'],
  ['is chunked', 'Transfer-Encoding: chunked', '4\r\nlate\r\n0\r\n\r\n'],
])('a head does not wait for a late body that %s', async (_, framing, body) => {
  const upstream = await rawUpstream((socket) => socket.write(`HTTP/1.1 200 OK\r\n${framing}\r\n\r\n`))
  const request = begin((await gatewayWith(`upstream: ${upstream.url}`)).url).end()
  expect((await request.response).statusCode).toBe(200)
  upstream.sockets[0].write(body)
  expect((await request.answer()).text).toBe('late')
})

test('a body that breaks off is never passed as whole', async () => {
  await expect(answeredWith('HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nok\r\n')).rejects.toThrow()
})

test('compressed bodies stay compressed, and HEAD keeps its length', async () => {
  const body = gzipSync('text')
  const headers = { 'content-encoding': 'gzip', 'content-length': `${body.length}` }
  const upstream = await upstreamWith((_, outgoing) => outgoing.writeHead(200, headers).end(body))
  const { url } = await gatewayWith(`upstream: ${upstream.url}`)
  expect(await send(url)).toMatchObject({ body, headers })
  expect(await send(url, '/', { method: 'HEAD' })).toMatchObject({ text: '', headers })
})

test('HTTP/1.0 and pipelining clients are served, in order', async () => {
  const upstream = await upstreamWith(({ url }, outgoing) => outgoing.end(url.padEnd(url === '/2' ? 300_000 : 0)))
  const { url } = await gatewayWith(`upstream: ${upstream.url}`)
  expect(await (await rawClient(url, 'GET /old HTTP/1.0\r\n\r\n')).ended).toMatch(/^HTTP\/1.1 200.*\/old$/s)
  const get = (path, more = '') => `GET ${path} HTTP/1.1\r\nHost: a\r\n${more}\r\n`
  const client = await rawClient(url, get('/1') + get('/2') + get('/3', 'Connection: close\r\n'))
  expect((await client.ended).match(/(?<=\r\n)\/\d/g)).toEqual(['/1', '/2', '/3'])
})
