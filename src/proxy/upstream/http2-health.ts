import { once } from 'node:events'
import type { ClientHttp2Stream, IncomingHttpHeaders, IncomingHttpStatusHeader } from 'node:http2'
import { buffer } from 'node:stream/consumers'
import { GRPC_HEALTH_CHECK } from '../../policy/compile/connections.ts'
import type { Http2Session } from './http2-sessions.ts'
import type { ConnectionSource } from './upstream-connection.ts'

const GRPC_HEADERS = { ':method': 'POST', 'content-type': 'application/grpc', te: 'trailers' }
/** It asks about the whole server. */
const EMPTY_MESSAGE = Buffer.alloc(5)
const SERVING = Buffer.from([0, 0, 0, 0, 2, 8, 1])

/** Asks on a new connection. Resolves with what is wrong with the answer, if anything, and rejects if none comes. */
export async function http2FaultOf(
  replica: ConnectionSource,
  path: string,
  { host, ...headers }: { host: string | undefined },
  signal: AbortSignal,
): Promise<string | undefined> {
  const session = await new Promise<Http2Session>((resolve, reject): void => {
    signal.addEventListener('abort', () => reject(signal.reason))
    replica.takeSession((result): void => {
      if (result instanceof Error) reject(result)
      else if (signal.aborted) result.release(false)
      else resolve(result)
    }, true)
  })
  try {
    const isGrpc = path === GRPC_HEALTH_CHECK
    const all = { ':path': path, ':authority': host, ...headers, ...(isGrpc && GRPC_HEADERS) }
    const stream = session.client.request(all, { signal }).on('error', () => {})
    const status = await statusOf(isGrpc ? stream.end(EMPTY_MESSAGE) : stream, signal)
    if (status >= 400) return `status ${status}`
    return !isGrpc || SERVING.equals(await buffer(stream)) ? undefined : 'not SERVING'
  } finally {
    session.release(false)
  }
}

async function statusOf(stream: ClientHttp2Stream, signal: AbortSignal): Promise<number> {
  const [head] = (await once(stream, 'response', { signal })) as [IncomingHttpHeaders & IncomingHttpStatusHeader]
  return head[':status'] as number
}
