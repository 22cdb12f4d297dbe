import type { Socket } from 'node:net'

/** A connection's ends, by the names that a socket gives them. */
export interface Ends {
  readonly remoteAddress: string
  readonly remotePort: number
  readonly localPort: number
}

/**
 * A workaround: Fastify's `request.ip` reads the socket's address, which Node has no way to set. This hides its getters.
 * test/gateway/workarounds.test.ts fails once Node no longer needs it.
 */
export function setEnds(socket: Socket, ends: Ends): void {
  for (const [name, value] of Object.entries(ends)) Object.defineProperty(socket, name, { value })
}
