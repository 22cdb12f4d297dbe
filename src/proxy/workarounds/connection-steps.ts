import type { Server, Socket } from 'node:net'

export type Step = (socket: Socket) => void

/**
 * A workaround: Node's servers start TLS and HTTP/1 on a new connection at once, so nothing can read its first bytes.
 * This removes what a server does on the event, and returns it as a step to take later. The documented way, to hand
 * connections to a server that does not listen, leaves that server's `headersTimeout` off.
 * test/gateway/workarounds.test.ts fails once Node no longer needs it.
 */
export function takeListeners(server: Server, event: 'connection' | 'secureConnection'): Step {
  const listeners = server.listeners(event)
  server.removeAllListeners(event)
  return (socket): void => {
    for (const listener of listeners) listener.call(server, socket)
  }
}
