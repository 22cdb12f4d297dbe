import { IncomingMessage, ServerResponse } from 'node:http'
import type { Socket } from 'node:net'
import { ABSOLUTE_FORM } from '../policy/matching/target.ts'
import type { Forwarding } from './forwarding.ts'

/** A request on the public port. */
export class Incoming extends IncomingMessage {
  /** Set once it is admitted. */
  forwarding: Forwarding | undefined
  /** Declared, not initialised, because Node's constructor already sets it through `upgrade`. */
  declare offersUpgrade: boolean
  #endedEmpty = false

  get hasBody(): boolean {
    const { headers } = this
    return headers['transfer-encoding'] !== undefined || Number(headers['content-length'] ?? 0) > 0
  }

  /**
   * A request with no body ends at once and emits nothing, which spares five callbacks that nobody waits for.
   * Node does the same from 24.12, as `optimizeEmptyRequests`.
   */
  override push(chunk: unknown, encoding?: BufferEncoding): boolean {
    if (chunk !== null || this.hasBody) return super.push(chunk, encoding)
    this.#endedEmpty = true
    return false
  }

  override resume(): this {
    return this.#endedEmpty ? this : super.resume()
  }

  /** Node's parser holds on to a request until this is true. */
  // @ts-expect-error Node's types call this getter a field.
  override get readableEnded(): boolean {
    return this.#endedEmpty || Reflect.get(IncomingMessage.prototype, 'readableEnded', this)
  }

  /**
   * Node takes any request with an Upgrade header away from its parser, body and all. Only a WebSocket should go that
   * way. Any other offer is ignored and the request served as it is: a tunnelled h2c would pass every limit unseen.
   */
  get upgrade(): boolean {
    return this.offersUpgrade && (this.method === 'CONNECT' || isWebSocketHandshake(this))
  }

  set upgrade(offered: boolean | null) {
    this.offersUpgrade = offered === true
  }

  /** Its path and query. A host in the target replaces Host (RFC 9112), so that we and the upstream see the same one. */
  takeTarget(): string {
    const target = this.url ?? ''
    const absolute = target.startsWith('/') ? null : ABSOLUTE_FORM.exec(target)
    if (!absolute) return target
    this.headers.host = absolute[1]
    const rest = target.slice(absolute[0].length)
    return rest.startsWith('/') ? rest : `/${rest}`
  }
}

function isWebSocketHandshake({ method, headers, hasBody }: Incoming): boolean {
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
