import { once } from 'node:events'
import { connect, createServer } from 'node:net'
import { expect, onTestFinished, test } from 'vitest'
import { ClientConnection } from '../../src/fastify/client-connection.ts'
import { parsePolicy } from '../../src/policy/load.ts'
import { closeIdleConnections } from '../../src/proxy/listener/idle-connections.ts'
import { VirtualClock } from '../../src/virtual-clock.ts'
import { gatewayWith } from '../support/gateway.ts'
import { eventually, rawClient, upstreamWith } from '../support/gateway-http.ts'

const TRUSTED = 'trustedProxies: [127.0.0.1/32]'

async function connected(settings = '') {
  const server = createServer().listen(0, '127.0.0.1')
  await once(server, 'listening')
  const client = connect(server.address().port, '127.0.0.1').on('error', () => {})
  const [socket] = await once(server, 'connection')
  onTestFinished(() => {
    client.destroy()
    server.close()
  })
  const policy = parsePolicy(`upstream: http://127.0.0.1:1\n${settings}`, 'policy.yaml', {})
  const clock = new VirtualClock()
  const connection = new ClientConnection(socket)
  closeIdleConnections(new Map([[socket, connection]]), () => policy, clock)
  return { client, socket, connection, clock }
}

test('a connection is closed once it has been quiet for 75 s, counted from its last byte', async () => {
  const { client, socket, clock } = await connected()
  clock.advance(70_000)
  client.write('G')
  await once(socket, 'data')
  clock.advance(75_000)
  expect(socket.destroyed).toBe(false)
  clock.advance(5000)
  expect(socket.destroyed).toBe(true)
})

test('a connection with a request open, such as a silent stream, stays', async () => {
  const { socket, connection, clock } = await connected()
  connection.open.push({ arriving: false, clientLeft() {} })
  clock.advance(3_600_000)
  connection.open.pop()
  clock.advance(75_000)
  expect(socket.destroyed).toBe(false)
})

test.each([
  ["a trusted proxy's", TRUSTED, false, 1_200_000],
  ["an unlisted proxy's", '', true, 1_200_000],
  ['with idleTimeout, any', `${TRUSTED}\nserver: { idleTimeout: 2s }`, false, 2000],
])('%s connection is kept for its time', async (_, settings, forwardsForOthers, idleMs) => {
  const { socket, connection, clock } = await connected(settings)
  connection.forwardsForOthers = forwardsForOthers
  clock.advance(idleMs - 1)
  expect(socket.destroyed).toBe(false)
  clock.advance(idleMs / 4)
  expect(socket.destroyed).toBe(true)
})

test('a gateway closes a connection after the idleTimeout of its policy', async () => {
  const { url } = await gatewayWith(`upstream: ${(await upstreamWith()).url}\nserver: { idleTimeout: 200ms }`)
  const client = await rawClient(url, 'GET / HTTP/1.1\r\nHost: a\r\n\r\n')
  await eventually(() => client.destroyed).toBe(true)
})

test("a trusted proxy's unused connection outlasts headersTimeout, but a slow request of its does not", async () => {
  const { url } = await gatewayWith(
    `upstream: ${(await upstreamWith()).url}\n${TRUSTED}\nserver: { headersTimeout: 100ms }`,
  )
  const spare = await rawClient(url)
  expect(await (await rawClient(url, 'GET')).ended).toContain(' 408 ')
  spare.write('GET / HTTP/1.1\r\nHost: a\r\nConnection: close\r\n\r\n')
  expect(await spare.ended).toMatch(/^HTTP\/1.1 200/)
})
