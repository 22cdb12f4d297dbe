import type { Socket } from 'node:net'

/** What a connection's first bytes have turned out to be. */
export interface Opening {
  /** How many of them it takes up. The rest are left for the socket's next reader. */
  readonly length: number
}

/** Reads until `parse` has seen enough. `done` gets the socket paused, and is never called if it ends first. */
export function readOpening<Found extends Opening>(
  socket: Socket,
  parse: (bytes: Buffer) => Found | undefined,
  done: (found: Found) => void,
): void {
  let bytes: Buffer | undefined
  const onEnd = (): unknown => socket.destroy()
  const onData = (chunk: Buffer): void => {
    bytes = bytes ? Buffer.concat([bytes, chunk]) : chunk
    const found = parse(bytes)
    if (!found) return
    socket.off('data', onData).off('end', onEnd).pause()
    if (found.length < bytes.length) socket.unshift(bytes.subarray(found.length))
    done(found)
  }
  socket.on('data', onData).on('end', onEnd).resume()
}

/** Undefined while there are too few bytes to tell. */
export function startsWith(bytes: Buffer, prefix: Buffer): boolean | undefined {
  const length = Math.min(bytes.length, prefix.length)
  if (prefix.compare(bytes, 0, length, 0, length) !== 0) return false
  return length === prefix.length ? true : undefined
}
