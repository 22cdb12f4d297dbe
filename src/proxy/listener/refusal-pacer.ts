import type { Socket } from 'node:net'

/** About 5 ms of work. */
const PER_TURN = 128

/**
 * Keeps a flood on thousands of connections from stretching each turn of the event loop, of which an admitted request
 * needs several. Past so many refusals in one turn, a refused connection is not read again until its turn comes.
 */
export class RefusalPacer {
  readonly #resting: { socket: Socket; sinceMs: number }[] = []
  #refusals = 0

  /** How long the connection that is next in turn has been resting. */
  get delayMs(): number {
    const oldest = this.#resting[0]
    return oldest ? performance.now() - oldest.sinceMs : 0
  }

  /** Call it after a refusal that leaves a connection with nothing to do. */
  refusedOn(socket: Socket): void {
    if (this.#refusals === 0) setImmediate(this.#nextTurn)
    if ((this.#refusals++ < PER_TURN && this.#resting.length === 0) || socket.isPaused()) return
    this.#resting.push({ socket: socket.pause(), sinceMs: performance.now() })
  }

  readonly #nextTurn = (): void => {
    for (const { socket } of this.#resting.splice(0, PER_TURN)) socket.resume()
    this.#refusals = this.#resting.length > 0 ? PER_TURN : 0
    if (this.#refusals > 0) setImmediate(this.#nextTurn)
  }
}
