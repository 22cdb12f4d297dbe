// Each of these shows what Node does without a workaround. When one fails, that workaround can go.
import { once } from 'node:events'
import { createServer } from 'node:http'
import * as http2 from 'node:http2'
import { connect, createServer as createTcpServer, Socket } from 'node:net'
import { expect, onTestFinished, test } from 'vitest'
import { rawClient } from '../support/gateway-http.ts'

async function listening(server) {
  onTestFinished(() => void server.close())
  await once(server.listen(0, '127.0.0.1'), 'listening')
  return server.address().port
}

test('early-answer.ts: a failed write destroys a socket, with the answer that it has not read', async () => {
  const server = createTcpServer()
  const client = connect({ port: await listening(server), host: '127.0.0.1', allowHalfOpen: true, autoDestroy: false })
  const [[peer]] = await Promise.all([once(server, 'connection'), once(client.pause(), 'connect')])
  await new Promise((written) => peer.write('refused', written))
  await once(peer.resetAndDestroy(), 'close')
  client.on('error', () => {})
  await new Promise((written) => client.write('more', written))
  expect(client.destroyed).toBe(true)
})

test("half-close.ts: Node ends a connection at its client's half-close, with a request still open", async () => {
  const port = await listening(createServer(() => {}))
  const client = await rawClient(`http://127.0.0.1:${port}`, 'GET / HTTP/1.1\r\nHost: a\r\n\r\n')
  expect(await client.end().ended).toBe('')
})

test('end-of-stream.ts: an HTTP/2 body that is reset with NO_ERROR ends as a whole one does', async () => {
  const server = http2.createServer((_, outgoing) => outgoing.write('half', () => outgoing.destroy()))
  const session = http2.connect(`http://127.0.0.1:${await listening(server)}`)
  onTestFinished(() => void setImmediate(() => session.destroy()))
  const stream = session.request().resume()
  await once(stream, 'end')
  expect([stream.rstCode, stream.aborted]).toEqual([0, false])
})

test('connection-steps.ts: a server that is handed its connections, and does not listen, has no headersTimeout', async () => {
  const options = { headersTimeout: 10, connectionsCheckingInterval: 5 }
  const handedTo = createServer(options)
  const front = createTcpServer((socket) => handedTo.emit('connection', socket))
  const slowClientOf = async (server) => rawClient(`http://127.0.0.1:${await listening(server)}`, 'GET / HTTP/1.1\r\n')
  const handed = await slowClientOf(front)
  // Servers that listen time out three later clients meanwhile.
  for (let turn = 0; turn < 3; turn++) await (await slowClientOf(createServer(options))).ended
  expect(handed.text).toBe('')
})

test("socket-ends.ts: a socket's address cannot be set", () => {
  expect(() => Object.assign(new Socket(), { remoteAddress: '192.0.2.1' })).toThrow('only a getter')
})
