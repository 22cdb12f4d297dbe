/** Where the digits stand in `HTTP/1.1 100`. */
const FIRST_DIGIT = 9
const LAST_DIGIT = 11
const [LF, CR, ZERO, ONE, TWO] = Buffer.from('\n\r012')

/**
 * A workaround: undici skips every 1xx response but 100, for which it destroys the socket, although a server may
 * send one unasked (RFC 9110 §15.2). This turns such a 100 into a 102, in place, before undici parses it.
 * test/gateway/interim-responses.test.ts fails once undici no longer needs it.
 */
export class InterimResponses {
  /** How much of the current head has been seen. Undefined from a final status until the next request. */
  #offset: number | undefined
  #lineIsEmpty = false
  #previous = 0

  expectResponse(): void {
    this.#offset = 0
  }

  /** Takes every chunk that is read from the socket. A head may be split anywhere. */
  scan(chunk: Buffer): void {
    for (let index = 0; this.#offset !== undefined && index < chunk.length; index++) {
      const byte = chunk[index] as number
      const offset = this.#offset
      if (offset === LAST_DIGIT && byte === ZERO && this.#previous === ZERO) chunk[index] = TWO as number
      if (offset === FIRST_DIGIT && byte !== ONE) this.#offset = undefined
      else if ((byte === LF || byte === CR) && offset === 0) continue
      else this.#offset = byte === LF && this.#lineIsEmpty ? 0 : offset + 1
      if (byte !== CR) this.#lineIsEmpty = byte === LF
      this.#previous = byte
    }
  }
}
