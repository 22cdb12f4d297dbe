// With TLS, a client that used HTTP/1.1 gets HTTP/2 without asking. What worked for it must still work.
import { expect, test } from 'vitest'
import { gatewayWith } from '../support/gateway.ts'
import { holdingUpstream, rawUpstream, upstreamWith } from '../support/gateway-http.ts'
import { http2Client } from '../support/http2.ts'

const BROWSER = { ':method': 'GET', 'user-agent': 'Mozilla/5.0' }
const CAPS = `
endpoints: [{ match: /hold/exempt, exempt: true }]
limits: { few: { match: /hold/few, concurrent: 6 } }`

test.each(['/hold/exempt', '/hold/few'])(
  "a page's requests for %s go six at a time, and none is refused",
  async (path) => {
    const { url, held, holding, server } = await holdingUpstream()
    const { begin, get } = http2Client((await gatewayWith(`upstream: ${url}${CAPS}`)).url)
    const page = Array.from({ length: 80 }, () => begin(path, BROWSER, { endStream: true }))
    expect((await get('/uncapped', BROWSER)).status).toBe(200)
    await holding(6)
    // One that is under way makes room for the next, and one that waits does not.
    for (const left of [page.shift(), page.pop()]) left.close()
    await holding(7)
    server.on('request', (_, outgoing) => outgoing.end())
    for (const outgoing of held) outgoing.end()
    const answers = await Promise.all(page.map(({ answer }) => answer))
    expect(answers.map(({ status }) => status)).toEqual(Array(78).fill(200))
    expect(held.length).toBe(79)
  },
)

test.each([
  ['a program', { 'user-agent': 'grpc-go/1.70' }, ''],
  ['a proxy', { via: '2 envoy' }, ''],
  ['a trusted proxy', {}, 'trustedProxies: [127.0.0.1/32]'],
])('%s is told at once that it is over the cap', async (_, headers, settings) => {
  const { url } = await holdingUpstream()
  const { get } = http2Client((await gatewayWith(`upstream: ${url}${CAPS}\n${settings}`)).url)
  const answers = Array.from({ length: 7 }, () => get('/hold/few', { ...BROWSER, ...headers }))
  expect((await answers[6]).status).toBe(429)
})

test('an answer that only HTTP/1.1 allows keeps its headers and its status', async () => {
  const lines =
    'Set-Cookie: a=1; \r\nSet-Cookie: b=2\r\nX-Name: voil\xc3\xa0\t \r\nContent-Type: text/plain\r\nContent-Type: text/html '
  const upstream = await rawUpstream((socket, request) =>
    socket.write(`HTTP/1.1 ${request.slice(5, 8)} X\r\n${lines}\r\nContent-Length: 2 \r\n\r\nok`, 'latin1'),
  )
  const { url, logs } = await gatewayWith(`upstream: ${upstream.url}`)
  const { get } = http2Client(url)
  const headers = { 'set-cookie': ['a=1;', 'b=2'], 'x-name': 'voil\xc3\xa0', 'content-type': 'text/html' }
  expect(await get('/200')).toMatchObject({ headers, text: 'ok' })
  expect(await get('/205')).toMatchObject({ headers, status: 205, rstCode: 0 })
  expect(logs.filter(({ level }) => level !== 'info')).toEqual([])
})

test('a rule on the body takes an empty one that ends in a frame of its own', async () => {
  const upstream = await upstreamWith()
  const limit = 'limits: { login: { when: { body.method: login }, rate: 1/h } }'
  const { begin } = http2Client((await gatewayWith(`upstream: ${upstream.url}\n${limit}`)).url)
  expect((await begin().end().answer).text).toBe('ok')
})
