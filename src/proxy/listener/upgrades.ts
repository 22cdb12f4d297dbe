import { type IncomingMessage, ServerResponse } from 'node:http'
import type { Socket } from 'node:net'
import type { ClientConnection } from '../../fastify/client-connection.ts'
import { hasBody } from '../../fastify/responder.ts'

const LOOK_MS = 5

export function isWebSocketHandshake(incoming: IncomingMessage): boolean {
  return incoming.method === 'GET' && !hasBody(incoming) && incoming.headers.upgrade?.toLowerCase() === 'websocket'
}

/** Gives a handshake the response that Node withholds, so that it takes the same path as any other request. */
export function responseToHandshake(incoming: IncomingMessage, socket: Socket, early: Buffer): ServerResponse {
  const outgoing = new ServerResponse(incoming)
  outgoing.shouldKeepAlive = false
  outgoing.assignSocket(socket)
  if (early.length > 0) socket.unshift(early)
  // Node's own listeners for these went with its parser.
  socket.prependListener('end', () => socket.destroySoon())
  socket.on('drain', () => outgoing.emit('drain'))
  outgoing.on('finish', () => outgoing.statusCode === 101 || socket.destroySoon())
  return outgoing
}

/**
 * Node takes any request with an Upgrade header away from its parser, body and all. Only a WebSocket should go that way,
 * since a tunnelled h2c would pass every limit unseen. So this puts the request back without its offer, and calls
 * `readAgain` once the requests before it have been answered.
 */
export function declineUpgrade(
  { method, url, httpVersion, rawHeaders }: IncomingMessage,
  connection: ClientConnection,
  early: Buffer,
  readAgain: () => void,
): void {
  const { socket, open } = connection
  let head = `${method} ${url} HTTP/${httpVersion}\r\n`
  for (let index = 0; index < rawHeaders.length; index += 2) {
    if (rawHeaders[index]?.toLowerCase() !== 'upgrade') head += `${rawHeaders[index]}:${rawHeaders[index + 1]}\r\n`
  }
  socket.unshift(Buffer.concat([Buffer.from(`${head}\r\n`, 'latin1'), early]))

  const drain = (): unknown => open[0]?.client.outgoing.emit('drain')
  const look = (): void => {
    if (!socket.writable) return
    if (!connection.idle) {
      setTimeout(look, LOOK_MS)
      return
    }
    socket.off('drain', drain)
    readAgain()
  }
  socket.on('drain', drain)
  setImmediate(look)
}
