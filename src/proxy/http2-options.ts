import type { SessionOptions } from 'node:http2'

/** What a peer may send ahead of its reader. The default of 64 KiB would hold a distant one to about 1 MB/s. */
const STREAM_WINDOW_BYTES = 256 * 1024
/** Node reopens this window as it reads, whether or not a stream is paused, so one stream never holds up another. */
export const CONNECTION_WINDOW_BYTES = 4 * 1024 * 1024
/** Enough for a write on every stream. Over Node's 10 MB, a few slow readers would have new streams refused. */
const SESSION_MEMORY_MB = 256
/** What each header adds to a list's size (RFC 9113 §6.5.2). */
const HEADER_OVERHEAD_BYTES = 32
const MIN_HEADER_LIST_BYTES = 32 * 1024
/** Node would end the session for a head that the other side has let in. */
const MAX_SENT_HEADER_BYTES = 2 ** 25

/** For a session with a client or an upstream. */
export function sessionOptions(maxHeaderBytes: number, maxConcurrentStreams: number): SessionOptions {
  const maxHeaderListSize = Math.max(MIN_HEADER_LIST_BYTES, maxHeaderBytes)
  return {
    maxSessionMemory: SESSION_MEMORY_MB,
    maxHeaderListPairs: Math.ceil(maxHeaderListSize / HEADER_OVERHEAD_BYTES),
    maxSendHeaderBlockLength: MAX_SENT_HEADER_BYTES,
    settings: { enablePush: false, initialWindowSize: STREAM_WINDOW_BYTES, maxHeaderListSize, maxConcurrentStreams },
  }
}
