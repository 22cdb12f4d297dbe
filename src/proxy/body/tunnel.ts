import type { Duplex } from 'node:stream'
import type { Responder } from '../../fastify/responder.ts'

/** How long one end may take to read what the other sent before it left. */
const FAREWELL_MS = 5000

/** Sends the reply, which is the upstream's 101, and then bytes both ways until either end closes. No frame is read. */
export function tunnel(client: Responder, upstream: Duplex): void {
  const { outgoing, connection, reply } = client
  const { socket } = connection
  const abandon = (): unknown => upstream.destroy()
  socket.once('close', abandon)
  outgoing.once('finish', () => {
    // A plugin may have answered otherwise.
    if (outgoing.statusCode !== 101) return
    outgoing.detachSocket(socket)
    socket.off('close', abandon)
    join(socket, upstream)
    join(upstream, socket)
  })
  reply?.headers({ connection: 'Upgrade', upgrade: 'websocket' })
  client.sendReply(undefined)
}

function join(from: Duplex, to: Duplex): void {
  const farewell = (): void => {
    if (to.destroyed) return
    const timer = setTimeout(() => to.destroy(), FAREWELL_MS).unref()
    to.once('close', () => clearTimeout(timer))
    // It is no longer piped anywhere, and its own end would otherwise go unread.
    to.resume().end()
  }
  if (from.destroyed) farewell()
  else from.once('close', farewell).pipe(to)
}
