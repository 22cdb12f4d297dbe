// Each of these shows what Node does without a workaround. When one fails, that workaround can go.
import { once } from 'node:events'
import { createServer } from 'node:http'
import * as http2 from 'node:http2'
import { connect, createServer as createTcpServer } from 'node:net'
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
  onTestFinished(() => session.destroy())
  const stream = session.request().resume()
  await once(stream, 'end')
  expect([stream.rstCode, stream.aborted]).toEqual([0, false])
})
