import type { Socket } from 'node:net'

type WriteDone = (error?: NodeJS.ErrnoException | null) => void

/**
 * A workaround: a service may refuse an upload and hang up without reading it. Node destroys a socket when a write fails,
 * with no option against it, and the answer that waits on it is lost. So such a write is left pending, and the reading side finds the answer or the end.
 * `onHangUp` hears the code of the error that was held back. test/gateway/workarounds.test.ts fails once Node no longer
 * needs it.
 */
export function keepEarlyAnswers(socket: Socket, onHangUp: (code: string) => void): void {
  const write = socket._write.bind(socket)
  const writev = socket._writev?.bind(socket)
  socket._write = (chunk, encoding, done): void => write(chunk, encoding, unlessHungUp(done, onHangUp))
  socket._writev = (chunks, done): void => writev?.(chunks, unlessHungUp(done, onHangUp))
}

function unlessHungUp(done: WriteDone, onHangUp: (code: string) => void): WriteDone {
  return (error): void => {
    if (error?.code === 'EPIPE' || error?.code === 'ECONNRESET') onHangUp(error.code)
    else done(error)
  }
}
