import type { Socket } from 'node:net'

type WriteDone = (error?: NodeJS.ErrnoException | null) => void

/**
 * A service may refuse an upload and hang up without reading it. Node destroys a socket when a write fails, and the
 * answer that waits on it is lost. So such a write is left pending, and the reading side finds the answer or the end.
 */
export function keepEarlyAnswers(socket: Socket): void {
  const write = socket._write.bind(socket)
  const writev = socket._writev?.bind(socket)
  socket._write = (chunk, encoding, done): void => write(chunk, encoding, unlessHungUp(done))
  socket._writev = (chunks, done): void => writev?.(chunks, unlessHungUp(done))
}

function unlessHungUp(done: WriteDone): WriteDone {
  return (error): void => {
    if (error?.code !== 'EPIPE' && error?.code !== 'ECONNRESET') done(error)
  }
}
