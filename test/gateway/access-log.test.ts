import { once } from 'node:events'
import { hostname } from 'node:os'
import { Writable } from 'node:stream'
import { gzipSync } from 'node:zlib'
import Fastify from 'fastify'
import { describe, expect, onTestFinished, test, vi } from 'vitest'
import { sumUsage } from '../../src/cli/tools/usage.ts'
import spillway from '../../src/index.ts'
import { LogOutput, standardOutput } from '../../src/telemetry/logs/log-output.ts'
import { gatewayWith, readMetric } from '../support/gateway.ts'
import { begin, eventually, rawClient, send, statuses, upstreamWith } from '../support/gateway-http.ts'
import { spawnGateway } from '../support/gateway-process.ts'
import { serveShop, shopClient } from '../support/grpc.ts'
import { fileWith, replayed } from '../tools/support.ts'

function captured() {
  const lines = []
  const spy = vi.spyOn(standardOutput, 'write').mockImplementation((json) => void lines.push(JSON.parse(json)))
  onTestFinished(() => spy.mockRestore())
  return lines
}

const QUOTAS = `
callers:
  - apiKey: { header: x-api-key, keys: [{ id: acme, tier: paid, org: acme-inc, key: key-of-acme-0123456789 }] }
  - header: { from: [127.0.0.1/32], id: x-user, tier: x-plan, org: x-org }
tiers: { anonymous: { rate: 100/day }, paid: { rate: 100/day, count: [2xx] } }
endpoints:
  - { match: GET /search, cost: 5, priority: bulk }
  - { match: GET /healthz, exempt: true }
limits:
  tokens: { match: /chat, per: org, rate: 1000/day, cost: { reserve: 10, actual: body.usage.total } }
  closed: { match: /closed, rate: deny }`
const ACME = { headers: { 'x-api-key': 'key-of-acme-0123456789' } }

test('each request has one line, with its settled cost and no secret, and replay and usage read it', async () => {
  const lines = captured()
  const upstream = await upstreamWith(({ url }, outgoing) => {
    if (url === '/chat') {
      outgoing.writeHead(200, { 'content-type': 'application/json', 'content-encoding': 'gzip' })
      outgoing.end(gzipSync('{"usage":{"total":2000}}'))
    } else if (url === '/events') outgoing.writeHead(200, { 'content-type': 'text/event-stream' }).write(':\n\n')
    else if (url !== '/hold') outgoing.writeHead(url === '/broken' ? 500 : 200).end()
  })
  const gateway = await gatewayWith(`upstream: ${upstream.url}\nserver: { accessLog: true, maxBodySize: 1KB }${QUOTAS}`)
  const { url } = gateway
  const colleague = { headers: { 'x-user': 'ann', 'x-plan': 'paid', 'x-org': 'acme-inc' } }
  const preflight = { method: 'OPTIONS', headers: { origin: 'https://a.test', 'access-control-request-method': 'GET' } }

  await statuses(url, ['/search?token=secret', ACME], ['/broken', ACME], ['/chat', ACME])
  await eventually(() => lines.length).toBe(3)
  await statuses(url, ['/chat', colleague], '/closed', '/healthz', '/a/../b;jsessionid=secret', ['/closed', preflight])
  await statuses(url, ['/', { method: 'POST', body: 'x'.repeat(2000) }], 'ftp://ann:secret@a.test/')
  const stream = begin(url, '/events').end()
  await stream.response
  expect(lines).toHaveLength(10)
  stream.destroy()
  await eventually(() => lines.length).toBe(11)
  const leaving = await rawClient(url, 'GET /hold HTTP/1.1\r\nHost: a\r\n\r\n')
  await eventually(() => upstream.seen.at(-1).url).toBe('/hold')
  leaving.resetAndDestroy()
  await eventually(() => lines.length).toBe(12)

  expect(lines[0]).toEqual({
    level: 'info',
    time: expect.stringMatching(/^\d{4}-.*\.\d{3}Z$/),
    hostname: hostname(),
    requestId: upstream.seen[0].headers['x-request-id'],
    method: 'GET',
    host: new URL(url).host,
    path: '/search',
    status: 200,
    durationMs: expect.any(Number),
    address: '127.0.0.1',
    caller: 'apiKey:acme',
    tier: 'paid',
    org: 'acme-inc',
    endpoint: 'GET /search',
    priority: 'bulk',
    outcome: 'served',
    cost: 5,
    costs: { paid: 5 },
    msg: 'request',
  })
  expect(lines.slice(1).map(({ path, status, outcome, cost }) => [path, status, outcome, cost])).toEqual([
    ['/broken', 500, 'upstream_error', 0],
    ['/chat', 200, 'served', 2000],
    ['/chat', 429, 'over_quota', 0],
    ['/closed', 403, 'denied', 0],
    ['/healthz', 200, 'served', 0],
    ['/a/../b', 400, 'malformed', 0],
    ['/closed', 403, 'denied', 0],
    ['/', 413, 'body_too_large', 0],
    ['a.test/', 400, 'malformed', 0],
    ['/events', 200, 'served', 1],
    ['/hold', 0, 'abandoned', 1],
  ])
  expect([lines[3].limits, lines[7].preflight]).toEqual([['tokens'], true])
  const texts = lines.map((line) => JSON.stringify(line))
  expect(texts.join()).not.toMatch(/secret|key-of/)

  // Ann is refused only if the replay knows both callers' organisation, and what Acme's call really cost.
  const report = await replayed(QUOTAS, ['{"level":"info","msg":"listening"}', ...texts])
  expect(report).toMatchObject({ refused: 3, log: { requests: 12, unreadable: 0 } })
  expect(report.callers.top).toContainEqual(expect.objectContaining({ caller: 'header:ann', tier: 'paid', refused: 1 }))
  const moved = await replayed(QUOTAS.replace('org: acme-inc', 'org: another'), texts)
  expect(moved.refused).toBe(2)
  const { accounts } = await sumUsage([fileWith(texts.join('\n'))], { by: 'org' })
  expect(accounts[0]).toEqual({ id: 'acme-inc', requests: 4, refused: 1, cost: 2005 })

  await gateway.replacePolicy(`upstream: ${upstream.url}`)
  await send(url)
  expect(lines).toHaveLength(12)
})

test('where no limit counts it, a batch still costs the sum of its calls', async () => {
  const lines = captured()
  const { url } = await gatewayWith(`upstream: ${(await upstreamWith()).url}
server: { accessLog: true }
endpoints: [{ match: POST /rpc, when: { body.method: search }, cost: 10 }]`)
  const body = JSON.stringify([1, 2, 3].map((id) => ({ jsonrpc: '2.0', id, method: 'search' })))
  await send(url, '/rpc', { method: 'POST', headers: { 'content-type': 'application/json' }, body })
  expect(lines).toMatchObject([{ outcome: 'served', cost: 30 }])
})

test("a service logs its own routes, its refusals, and an earlier plugin's answers", async () => {
  const lines = captured()
  const app = Fastify()
  onTestFinished(() => app.close())
  app.addHook('onRequest', async ({ url }, reply) => (url === '/private' ? reply.code(401).send() : undefined))
  const tiers = { anonymous: { rate: '10/min', cost: { reserve: 1, actual: 'header.x-used' } } }
  await app.register(spillway, { policy: { server: { accessLog: true }, tiers } })
  app.get('/*', (_, reply) => reply.header('x-used', 50).send('ok'))
  for (const path of ['/private', '/a?b', '/a']) await app.inject(path)
  expect(lines.map(({ path, status, caller, outcome, cost }) => [path, status, caller, outcome, cost])).toEqual([
    ['/private', 401, null, 'served', 0],
    ['/a', 200, 'ip:127.0.0.1', 'served', 50],
    ['/a', 429, 'ip:127.0.0.1', 'over_quota', 0],
  ])
})

test('while its log is not read a gateway serves on, and then accounts for every request', async () => {
  const gateway = await spawnGateway(
    'upstream: http://127.0.0.1:1\nserver: { accessLog: true }\ntiers: { anonymous: { rate: deny } }',
  )
  gateway.child.stdout.pause()
  const client = await rawClient(gateway.url)
  const [rounds, depth] = [25, 100]
  for (let round = 0; round < rounds; round++) {
    client.text = ''
    client.write(`GET /${'a'.repeat(2000)} HTTP/1.1\r\nHost: a\r\n\r\n`.repeat(depth))
    while (client.text.split('HTTP/1.1 403').length <= depth) await once(client, 'data')
  }
  const dropped = await readMetric(gateway.adminUrl, 'spillway_access_log_dropped_total')
  expect(dropped).toBeGreaterThan(0)
  gateway.child.stdout.resume()
  gateway.child.kill('SIGTERM')
  const report = await sumUsage([fileWith((await gateway.finished).stdout)], { by: 'caller' })
  expect(report.dropped).toBeGreaterThanOrEqual(dropped)
  expect([report.requests + report.dropped, report.unreadable]).toEqual([rounds * depth, 0])
})

describe('the output', () => {
  function outputWithReader() {
    vi.useFakeTimers()
    onTestFinished(() => void vi.useRealTimers())
    const writes = []
    const write = (chunk, _, done) => writes.push({ text: String(chunk), done })
    const output = new LogOutput(() => new Writable({ write }))
    for (let line = 0; line < 100; line++) output.write(JSON.stringify({ path: 'é'.repeat(494) }), true)
    return { output, writes }
  }

  test('at an exit, tells a slow reader what it will not get, in writes that a pipe keeps whole', async () => {
    const { output, writes } = outputWithReader()
    const flushed = output.flush()
    await vi.advanceTimersByTimeAsync(1000)
    for (const { done } of writes) done()
    await flushed
    expect(writes.map(({ text }) => Buffer.byteLength(text) <= 4096)).toEqual([true, true])
    expect(JSON.parse(writes[1].text)).toMatchObject({ requests: 97 })
  })

  test('at an exit, tells standard error what a stuck reader has lost', async () => {
    const { output } = outputWithReader()
    const told = vi.spyOn(console, 'error').mockImplementation(() => {})
    onTestFinished(() => told.mockRestore())
    await Promise.all([output.flush(), vi.advanceTimersByTimeAsync(2000)])
    expect(JSON.parse(told.mock.calls[0][0])).toMatchObject({ requests: 100 })
  })

  test('counts the lines of failed writes, and gives up on them', async () => {
    const output = new LogOutput(() => new Writable({ write: (_, __, done) => done(new Error('EPIPE')) }))
    for (const isRequest of [true, false, true]) output.write('{}', isRequest)
    await output.flush()
    expect(output.dropped).toEqual({ lines: 3, requests: 2 })
  })
})

test("a gRPC stream's line has the status that it ended with", async () => {
  const lines = captured()
  const calls = []
  const { server, url } = await serveShop({ watch: (call) => calls.push(call) && call.write('first') })
  onTestFinished(() => server.forceShutdown())
  const gateway = await gatewayWith(`upstream: { url: "${url}", protocol: h2 }\nserver: { accessLog: true }`)
  const client = shopClient(gateway.url)
  onTestFinished(() => client.close())
  client.watch('a').on('error', () => {})
  await eventually(() => gateway.metric('spillway_requests_total')).toBe(1)
  calls[0].emit('error', { code: 13 })
  await eventually(() => lines).toMatchObject([{ path: '/shop.Shop/Watch', status: 500, outcome: 'upstream_error' }])
})
