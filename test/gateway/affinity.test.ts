import { randomUUID } from 'node:crypto'
import { Client } from '@modelcontextprotocol/sdk/client/index.js'
import { StreamableHTTPClientTransport } from '@modelcontextprotocol/sdk/client/streamableHttp.js'
import { McpServer } from '@modelcontextprotocol/sdk/server/mcp.js'
import { StreamableHTTPServerTransport } from '@modelcontextprotocol/sdk/server/streamableHttp.js'
import { Server } from 'socket.io'
import { io } from 'socket.io-client'
import { expect, onTestFinished, test } from 'vitest'
import { gatewayWith } from '../support/gateway.ts'
import { eventually, send, statuses, upstreamWith } from '../support/gateway-http.ts'

const SESSIONS = Array.from({ length: 20 }, (_, index) => `user${index}`)
const CALLERS = 'callers: [{ header: { from: [127.0.0.1/32], id: x-user } }]'

const policyFor = (replicas, affinity) =>
  `upstream: { url: [${replicas.map(({ url }) => url)}], affinity: ${affinity} }\n${CALLERS}`

/** Two gateways that share nothing, and list the replicas in opposite orders. */
const twoGateways = (replicas, affinity) =>
  Promise.all([replicas, replicas.toReversed()].map((each) => gatewayWith(policyFor(each, affinity))))

async function socketIoReplica(name) {
  const replica = await upstreamWith()
  const server = new Server(replica.server, { cookie: true })
  server.on('connection', (socket) => socket.on('where', (reply) => reply(name)))
  onTestFinished(() => void server.engine.close())
  return replica
}

test.each(['caller', 'cookie.io'])('Socket.IO sessions poll and upgrade with affinity: %s', async (affinity) => {
  const replicas = [await socketIoReplica('a'), await socketIoReplica('b')]
  const { url } = await gatewayWith(policyFor(replicas, affinity))
  const places = await Promise.all(
    SESSIONS.map(async (user) => {
      const options = { forceNew: true, reconnection: false, withCredentials: true, extraHeaders: { 'x-user': user } }
      const socket = io(url, options)
      onTestFinished(() => void socket.close())
      await new Promise((resolve, reject) => socket.on('connect', resolve).on('connect_error', reject))
      await eventually(() => socket.io.engine.transport.name).toBe('websocket')
      return socket.emitWithAck('where')
    }),
  )
  expect(new Set(places)).toEqual(new Set(['a', 'b']))
})

function mcpReplica(name) {
  const transports = new Map()
  return upstreamWith(async (incoming, outgoing) => {
    const id = incoming.headers['mcp-session-id']
    if (id && !transports.has(id)) return outgoing.writeHead(404).end()
    if (id) return transports.get(id).handleRequest(incoming, outgoing)
    const transport = new StreamableHTTPServerTransport({
      sessionIdGenerator: randomUUID,
      onsessioninitialized: (issued) => transports.set(issued, transport),
    })
    const server = new McpServer({ name, version: '1' })
    server.registerTool('where', {}, () => ({ content: [{ type: 'text', text: name }] }))
    await server.connect(transport)
    await transport.handleRequest(incoming, outgoing)
  })
}

test.each([
  ['caller', false],
  ['header.Mcp-Session-Id', true],
])('MCP sessions work across two gateways with affinity: %s', async (affinity, survivesGrowth) => {
  const replicas = [await mcpReplica('a'), await mcpReplica('b')]
  const gateways = await twoGateways(replicas, affinity)
  const sessions = await Promise.all(
    SESSIONS.map(async (user) => {
      let turn = 0
      const transport = new StreamableHTTPClientTransport(new URL(gateways[0].url), {
        requestInit: { headers: { 'x-user': user } },
        fetch: (_, init) => fetch(gateways[turn++ % 2].url, init),
      })
      const client = new Client({ name: user, version: '1' })
      onTestFinished(() => client.close())
      await client.connect(transport)
      return { transport, where: async () => (await client.callTool({ name: 'where' })).content[0].text }
    }),
  )
  const places = await Promise.all(sessions.map(({ where }) => where()))
  expect(new Set(places)).toEqual(new Set(['a', 'b']))
  const grown = policyFor([...replicas, await mcpReplica('c')], affinity)
  if (survivesGrowth) for (const gateway of gateways) await gateway.replacePolicy(grown)
  expect(await Promise.all(sessions.map(({ where }) => where()))).toEqual(places)
  await sessions[0].transport.terminateSession()
})

test("a dead replica's sessions move at no cost, the same way on each gateway, and the others stay", async () => {
  const replicas = await Promise.all(['a', 'b', 'c'].map((name) => upstreamWith((_, outgoing) => outgoing.end(name))))
  const gateways = await twoGateways(replicas, 'header.x-user')
  const placesAt = ({ url }) =>
    Promise.all(SESSIONS.map(async (user) => (await send(url, '/', { headers: { 'x-user': user } })).text))
  const before = await placesAt(gateways[0])
  replicas['abc'.indexOf(before[0])].stop()
  const after = await placesAt(gateways[0])
  expect(after).toEqual(before.map((place) => (place === before[0] ? expect.stringMatching(/^[abc]$/) : place)))
  expect(await placesAt(gateways[1])).toEqual(after)
  expect(await gateways[0].metric('spillway_replica_up')).toBe(2)
})

test('requests with no key are balanced, and `ip` gives each a key', async () => {
  const replicas = [await upstreamWith(), await upstreamWith()]
  const calls = () => replicas.map(({ seen }) => seen.length).sort()
  const gateway = await gatewayWith(policyFor(replicas, 'cookie.sid'))
  await statuses(gateway.url, '/', '/', '/', '/')
  expect(calls()).toEqual([2, 2])
  await gateway.replacePolicy(policyFor(replicas, 'ip'))
  await statuses(gateway.url, ...SESSIONS.slice(0, 6).map((user) => ['/', { headers: { 'x-user': user } }]))
  expect(calls()).toEqual([2, 8])
})

test('a made-up tag is no new key to a limit', async () => {
  const upstream = await upstreamWith()
  const limits = 'limits: { session: { per: header.x-session, rate: 1/h } }'
  const { url } = await gatewayWith(`${policyFor([upstream], 'header.x-session')}\n${limits}`)
  const tagged = (digit) => ['/', { headers: { 'x-session': `sw-${digit.repeat(12)}~one` } }]
  expect(await statuses(url, tagged('1'), tagged('2'))).toEqual([200, 429])
  expect(upstream.seen[0].headers['x-session']).toBe('one')
})
