import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { connect } from 'node:net'
import { text } from 'node:stream/consumers'
import { setTimeout as sleep } from 'node:timers/promises'
import { connect as connectTls } from 'node:tls'
import { describe, expect, onTestFinished, test } from 'vitest'
import { makeCertificates } from '../support/certificates.ts'
import { gatewayWith } from '../support/gateway.ts'
import { begin, eventually, holdingUpstream, rawClient, send } from '../support/gateway-http.ts'

const certificates = makeCertificates()
const post = (path, version = '1.1') => `POST ${path} HTTP/${version}\r\nHost: a\r\nContent-Length: 2\r\n\r\nhi`

describe.each(['http', 'https'])('over %s', (scheme) => {
  async function started() {
    const upstream = await holdingUpstream()
    const tls = scheme === 'https' ? 'server: { tls: { cert: cert, key: key } }' : ''
    const policy = `upstream: { url: "${upstream.url}", concurrency: 1, timeout: 5min }\n${tls}`
    const gateway = await gatewayWith(policy, { files: certificates })
    const open = async () => {
      const address = { host: '127.0.0.1', port: new URL(gateway.url).port, ca: certificates.ca, allowHalfOpen: true }
      const socket = (tls ? connectTls : connect)(address).setEncoding('latin1')
      onTestFinished(() => void socket.destroy())
      await once(socket, tls ? 'secureConnect' : 'connect')
      return socket
    }
    return { ...upstream, ...gateway, open }
  }

  test.each(['1.1', '1.0'])(
    'an HTTP/%s client that shuts its writing side gets its answer, and only that',
    async (version) => {
      const { open, held, holding } = await started()
      const quick = await open()
      expect(await text(quick.end(post('/', version)))).toMatch(/^HTTP\/1.1 200 OK\r\n.*\r\n\r\nok$/s)

      const slow = await open()
      await once(slow.end(post('/hold', version)), 'readable')
      await holding(1)
      held[0].writeHead(201, { 'content-length': 4 }).end('made')
      expect(await text(slow)).toMatch(/^HTTP\/1.1 201 Created\r\n.*\r\n\r\nmade$/s)
    },
  )

  test('pipelined requests are all answered after a half-close', async () => {
    const { open, held, holding } = await started()
    const client = (await open()).end(post('/hold') + post('/hold'))
    const answers = text(client)
    for (const count of [1, 2]) {
      await holding(count)
      held[count - 1].end(`${count};`)
    }
    expect(await answers).toMatch(/^HTTP\/1.1 200 OK\r\n.*\r\n\r\n1;HTTP\/1.1 200 OK\r\n.*\r\n\r\n2;$/s)
  })

  test('a client that leaves with a plain FIN gives up its place in the queue, and its call', async () => {
    const { open, held, holding, seen, metric } = await started()
    const [called, queued] = [await open(), await open()]
    called.write(post('/hold'))
    await holding(1)
    queued.write(post('/queued'))
    await eventually(() => metric('spillway_queued')).toBe(1)
    queued.destroy()
    await eventually(() => metric('spillway_queued')).toBe(0)
    called.destroy()
    await eventually(() => held[0].destroyed).toBe(true)
    expect(await metric('spillway_requests_total', { outcome: 'abandoned' })).toBe(2)
    expect(seen).toHaveLength(1)
  })
})

test('fetch, and a process that is killed, are seen to leave', async () => {
  const { url: upstream, held, holding } = await holdingUpstream()
  const { url } = await gatewayWith(`upstream: { url: "${upstream}", timeout: 5min }`)
  const leave = new AbortController()
  fetch(`${url}/hold`, { signal: leave.signal }).catch(() => {})
  const child = spawn(process.execPath, ['-e', `http.get('${url}/hold')`])
  onTestFinished(() => void child.kill())
  await holding(2)
  leave.abort()
  child.kill()
  await eventually(() => held.map(({ destroyed }) => destroyed)).toEqual([true, true])
})

test('in the middle of a silent chunked body, leaving still closes the call', async () => {
  const { url: upstream, held, holding } = await holdingUpstream()
  const client = await rawClient((await gatewayWith(`upstream: ${upstream}`)).url, post('/hold'))
  await holding(1)
  held[0].write('begun')
  await eventually(() => client.text).toContain('begun')
  client.destroy()
  await eventually(() => held[0].destroyed).toBe(true)
})

test('in the middle of a body with a length, a half-close loses nothing, and leaving shows at the next byte', async () => {
  const { url: upstream, held, holding } = await holdingUpstream()
  const { url } = await gatewayWith(`upstream: ${upstream}`)
  const clients = []
  for (const count of [1, 2]) {
    clients.push(await rawClient(url, post('/hold')))
    await holding(count)
    held[count - 1].writeHead(200, { 'content-length': 9 }).write('begun')
    await eventually(() => clients[count - 1].text).toContain('begun')
  }
  clients[0].end()
  clients[1].destroy()
  // Longer than the gateway takes to slow its looks to their slowest.
  await sleep(1000)
  held[1].write('.')
  await eventually(() => held[1].destroyed).toBe(true)
  held[0].end('done')
  expect(await clients[0].ended).toMatch(/begundone$/)
})

test('a half-close in the middle of a chunked body leaves it whole', async () => {
  const { url: upstream, held, holding } = await holdingUpstream()
  const request = begin((await gatewayWith(`upstream: ${upstream}`)).url, '/hold').end()
  await holding(1)
  held[0].write('begun')
  const { socket } = await request.response
  const before = socket.bytesRead
  socket.end()
  await eventually(() => socket.bytesRead).toBeGreaterThan(before)
  held[0].end(' and ended')
  expect((await request.answer()).text).toBe('begun and ended')
})

test('a half-close in the middle of a request ends it, and the upstream sees nothing', async () => {
  const upstream = await holdingUpstream()
  const { url } = await gatewayWith(`upstream: ${upstream.url}\nlimits: { a: { rate: 1/h } }`)
  const client = await rawClient(url, post('/').slice(0, -1))
  expect(await client.end().ended).toBe('')
  await eventually(async () => (await send(url)).status).toBe(200)
  expect(upstream.seen).toHaveLength(1)
})
