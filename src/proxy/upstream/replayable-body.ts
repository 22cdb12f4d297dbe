import type { Readable, Writable } from 'node:stream'

const MAX_KEPT_BYTES = 64 * 1024

/** A streamed body that keeps its start, so that a call that a replica refuses unread can go to another. */
export class ReplayableBody {
  readonly #source: Readable
  #kept: Buffer[] | undefined = []
  #keptBytes = 0

  constructor(source: Readable) {
    this.#source = source.pause().on('data', this.#keep)
  }

  /** Some of it has gone that cannot be sent again. */
  get isSpent(): boolean {
    return this.#kept === undefined
  }

  sendTo(destination: Writable): void {
    for (const chunk of this.#kept ?? []) destination.write(chunk)
    this.#source.pipe(destination)
  }

  stopSending(destination: Writable): void {
    this.#source.unpipe(destination).pause()
  }

  forget(): void {
    this.#kept = undefined
  }

  readonly #keep = (chunk: Buffer): void => {
    this.#keptBytes += chunk.length
    if (this.#keptBytes > MAX_KEPT_BYTES) this.forget()
    this.#kept?.push(chunk)
  }
}
