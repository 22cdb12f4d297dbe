import type { Classified } from '../../engine/request.ts'
import type { ClientConnection, Lanes } from '../../fastify/client-connection.ts'

/** As many as the connections that a browser opens to one host over HTTP/1.1. */
const LANES = 6

/**
 * Over HTTP/2 a browser asks for all of a page at once, and a cap on requests in flight would refuse most of it. So
 * on one connection, the requests that meet such a cap go a few at a time, as the browser would send them otherwise.
 */
export class BrowserLanes implements Lanes {
  readonly #waiting = new Map<ClientConnection, () => void>()
  #taken = 0

  enter(stream: ClientConnection, userAgent: string | undefined, request: Classified, proceed: () => void): void {
    // A proxy's connection carries many browsers.
    const isBrowser = userAgent?.startsWith('Mozilla/') && !request.trustedPeer && !stream.forwardsForOthers
    if (!isBrowser || !isCapped(request)) {
      proceed()
      return
    }
    this.#waiting.set(stream, proceed)
    stream.socket.once('close', (): void => {
      if (!this.#waiting.delete(stream)) this.#taken--
      this.#admit()
    })
    this.#admit()
  }

  #admit(): void {
    for (const [stream, proceed] of this.#waiting) {
      if (this.#taken === LANES) return
      this.#waiting.delete(stream)
      this.#taken++
      proceed()
    }
  }
}

function isCapped({ exempt, charges }: Classified): boolean {
  return exempt || charges.some(({ rule }): boolean => rule.concurrent !== undefined && !rule.shadow)
}
