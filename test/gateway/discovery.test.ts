import { once } from 'node:events'
import { createServer } from 'node:http'
import { networkInterfaces } from 'node:os'
import { join } from 'node:path'
import { describe, expect, onTestFinished, test } from 'vitest'
import { makeCertificates } from '../support/certificates.ts'
import { folderWith, gatewayWith } from '../support/gateway.ts'
import { answerOk, eventually, send, statuses, upstreamWith } from '../support/gateway-http.ts'
import { NAME, replicasAt, resolverWith } from '../support/resolver.ts'

const HOSTS = ['127.0.0.2', '127.0.0.3', '127.0.0.4', '127.0.0.5']
const POST = ['/', { method: 'POST', body: Buffer.alloc(200_000) }]
const hasIPv6 = Object.values(networkInterfaces()).some((each) => each.some(({ address }) => address === '::1'))

const callsTo = (replicas) => replicas.map(({ seen }) => seen.length)
const complaints = ({ logs }) => logs.filter(({ level }) => level !== 'info')

// macOS has one loopback address unless more are configured.
describe.skipIf(process.platform === 'darwin')('a name', () => {
  test('has a replica at each address, whose certificate is checked for the name', async () => {
    const { ca, ...tls } = makeCertificates(`DNS:${NAME}`)
    const { replicas, listed, port } = await replicasAt(HOSTS.slice(0, 3), answerOk, { tls })
    resolverWith(HOSTS.slice(0, 3))
    const policy = (url) => `upstream: { url: "${url}", ca: ca.pem }`
    const gateway = await gatewayWith(policy(listed), { files: { 'ca.pem': ca } })
    await statuses(gateway.url, ...Array(6).fill('/'))
    expect(callsTo(replicas)).toEqual([2, 2, 2])
    expect(replicas[0].seen[0].socket.servername).toBe(NAME)
    expect(await gateway.metric('spillway_replica_up', { replica: `https://${HOSTS[1]}:${port}` })).toBe(1)
    await gateway.replacePolicy(policy(replicas[0].url))
    expect((await send(gateway.url)).status).toBe(502)
  })

  test('that moves is followed although its old address still answers, and the call under way there ends well', async () => {
    const held = []
    const handle = (incoming, outgoing) => (incoming.url === '/hold' ? held.push(outgoing) : outgoing.end())
    const { replicas, listed } = await replicasAt(HOSTS.slice(0, 2), handle)
    const resolver = resolverWith([HOSTS[0]])
    const gateway = await gatewayWith(`upstream: ${listed}`)
    const slow = send(gateway.url, '/hold')
    await eventually(() => held.length).toBe(1)
    resolver.answer = [HOSTS[1]]
    await eventually(() => send(gateway.url).then(() => replicas[1].seen.length)).toBe(1)
    held[0].end('late')
    expect((await slow).text).toBe('late')
    await eventually(() => replicas[0].sockets.every(({ destroyed }) => destroyed)).toBe(true)
    expect(complaints(gateway)).toEqual([])
  })

  test('that has moved from a dead address loses no request', async () => {
    const { replicas, listed } = await replicasAt(HOSTS.slice(0, 2))
    const resolver = resolverWith([HOSTS[0]])
    const gateway = await gatewayWith(`upstream: ${listed}`)
    resolver.answer = [HOSTS[1]]
    replicas[0].stop()
    expect(await statuses(gateway.url, POST)).toEqual([200])
    expect(complaints(gateway)).toEqual([])
  })

  test('with three dead addresses of four loses no request, and with four gets a 502', async () => {
    const { replicas, listed } = await replicasAt([HOSTS[0]])
    resolverWith(HOSTS)
    const { url } = await gatewayWith(`upstream: ${listed}`)
    expect(await statuses(url, POST, POST)).toEqual([200, 200])
    expect(replicas[0].seen[0].body).toHaveLength(200_000)
    replicas[0].stop()
    expect(await statuses(url, '/')).toEqual([502])
  })

  test('that does not resolve at the start serves as soon as it does', async () => {
    const { listed } = await replicasAt([HOSTS[0]])
    const resolver = resolverWith('ENOTFOUND')
    const { url, logs } = await gatewayWith(`upstream: ${listed}`)
    expect(logs).toContainEqual(expect.objectContaining({ level: 'warn', url: listed, code: 'ENOTFOUND' }))
    expect(await statuses(url, '/')).toEqual([502])
    resolver.answer = [HOSTS[0]]
    expect(await statuses(url, '/')).toEqual([200])
  })

  describe.skipIf(!hasIPv6)('with addresses of both families', () => {
    test.each([
      [['::1', '127.0.0.1'], '127.0.0.1', '::1'],
      [['127.0.0.1', '::1'], '::1', '127.0.0.1'],
      [['::1', '127.0.0.1'], '::1', '127.0.0.1'],
    ])('%j is silent with a service on %s, and when that restarts on %s', async (answer, first, second) => {
      const { replicas, listed, port } = await replicasAt([first])
      resolverWith(answer)
      const gateway = await gatewayWith(`upstream: ${listed}`)
      expect(await statuses(gateway.url, POST, '/')).toEqual([200, 200])
      replicas[0].stop()
      await upstreamWith(answerOk, { host: second, port })
      expect(await statuses(gateway.url, '/', POST)).toEqual([200, 200])
      expect(await gateway.metric('spillway_replica_up')).toBe(1)
      expect(complaints(gateway)).toEqual([])
    })

    test('has the replicas of one family, even if one of those is dead', async () => {
      const { replicas, listed } = await replicasAt([HOSTS[1], HOSTS[2], '::1'])
      resolverWith([...HOSTS.slice(0, 3), '::1'])
      const { url } = await gatewayWith(`upstream: ${listed}`)
      expect(await statuses(url, ...Array(6).fill('/'))).toEqual(Array(6).fill(200))
      expect(callsTo(replicas).map((calls) => calls > 0)).toEqual([true, true, false])
    })
  })
})

test("`localhost` is found by the system's own resolver", async () => {
  const { port } = await upstreamWith()
  const gateway = await gatewayWith(`upstream: http://localhost:${port}`)
  expect(await statuses(gateway.url, '/')).toEqual([200])
  expect(await gateway.metric('spillway_replica_up', { replica: `http://127.0.0.1:${port}` })).toBe(1)
  expect(complaints(gateway)).toEqual([])
})

test('a Unix socket is a replica, with its health check, beside one that is missing', async () => {
  const folder = folderWith({})
  const seen = []
  const server = createServer((incoming, outgoing) => {
    seen.push(`${incoming.headers.host} ${incoming.url}`)
    outgoing.end('ok')
  })
  await once(server.listen(join(folder, 'my app.sock')), 'listening')
  onTestFinished(() => void server.close())
  const urls = ['my app.sock', 'gone.sock'].map((name) => `unix:${join(folder, name)}`)
  const { url, metric } = await gatewayWith(`upstream: { url: ${JSON.stringify(urls)}, healthCheck: /healthz }`)
  await eventually(() => metric('spillway_replica_up')).toBe(1)
  expect((await send(url, '/a?b', { headers: { host: 'shop.example' } })).text).toBe('ok')
  expect(seen).toEqual(expect.arrayContaining(['localhost /healthz', 'shop.example /a?b']))
})
