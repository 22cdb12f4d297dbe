import { once } from 'node:events'
import { connect, createServer } from 'node:net'
import { expect, onTestFinished, test } from 'vitest'
import { ClientConnection } from '../../src/gateway/client-connection.ts'
import { closeIdleConnections } from '../../src/gateway/idle-connections.ts'
import { VirtualClock } from '../../src/virtual-clock.ts'

async function connected() {
  const server = createServer().listen(0, '127.0.0.1')
  await once(server, 'listening')
  const client = connect(server.address().port, '127.0.0.1').on('error', () => {})
  const [socket] = await once(server, 'connection')
  onTestFinished(() => {
    client.destroy()
    server.close()
  })
  const clock = new VirtualClock()
  const connection = new ClientConnection(socket)
  closeIdleConnections(new Map([[socket, connection]]), clock)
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
