import type { Http2Stream } from 'node:http2'

/**
 * A workaround: Node ends the readable side of an HTTP/2 stream in the same way whether the peer finished it or reset
 * it with NO_ERROR, so a body that was cut short would pass for a whole one. Only END_STREAM ends it while it is open.
 * test/gateway/workarounds.test.ts fails once Node no longer needs it.
 */
export function onEndOfStream(stream: Http2Stream, listener: () => void): void {
  const { push } = stream
  stream.push = (chunk, encoding): boolean => {
    if (chunk === null && !stream.closed) listener()
    return push.call(stream, chunk, encoding)
  }
}
