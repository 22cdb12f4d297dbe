import { IncomingMessage, ServerResponse } from 'node:http'
import type { Socket } from 'node:net'

/**
 * Node takes any request with an Upgrade header away from its parser, body and all. Only a WebSocket should go that
 * way. Any other offer is ignored and the request served as it is: a tunnelled h2c would pass every limit unseen.
 */
export class Incoming extends IncomingMessage {
  /** Declared, not initialised, because Node's constructor already sets it through `upgrade`. */
  declare offersUpgrade: boolean

  get upgrade(): boolean {
    return this.offersUpgrade && (this.method === 'CONNECT' || isWebSocketHandshake(this))
  }

  set upgrade(offered: boolean | null) {
    this.offersUpgrade = offered === true
  }
}

function isWebSocketHandshake({ method, headers }: IncomingMessage): boolean {
  const hasBody = headers['transfer-encoding'] !== undefined || Number(headers['content-length']) > 0
  return method === 'GET' && !hasBody && headers.upgrade?.toLowerCase() === 'websocket'
}

/** Gives a handshake the response that Node withholds, so that it takes the same path as any other request. */
export function responseToHandshake(incoming: IncomingMessage, socket: Socket, early: Buffer): ServerResponse {
  const outgoing = new ServerResponse(incoming)
  outgoing.shouldKeepAlive = false
  outgoing.assignSocket(socket)
  if (early.length > 0) socket.unshift(early)
  // Node's own listeners for these went with its parser.
  socket.on('end', () => socket.destroySoon())
  socket.on('drain', () => outgoing.emit('drain'))
  outgoing.on('finish', () => socket.destroySoon())
  return outgoing
}
