import type { ServerResponse } from 'node:http'

// Ways to read a copy of an answer that a handler does not give as a string, a Buffer or a Node stream.

type Reader = (chunk: Uint8Array) => void

/** Returns the payload to send in place of a web stream or a `Response`. Any other is returned as it is. */
export function copyWebPayload(payload: unknown, read: Reader): unknown {
  const body = payload instanceof Response ? payload.body : payload
  // Fastify has an error of its own for a stream that is in use.
  if (!(body instanceof ReadableStream) || body.locked) return payload
  const copied = body.pipeThrough(
    new TransformStream({
      transform(chunk: Uint8Array | string, stream): void {
        read(typeof chunk === 'string' ? Buffer.from(chunk) : chunk)
        stream.enqueue(chunk)
      },
    }),
  )
  return payload instanceof Response ? new Response(copied, payload) : copied
}

/**
 * Reads what a handler writes to `reply.raw`, until the returned function is called. Neither Fastify nor Node has a
 * hook for that, so this wraps the response's methods, as compression middleware does.
 */
export function copyRawWrites(outgoing: ServerResponse, read: Reader): () => void {
  let isReading = true
  for (const method of ['write', 'end'] as const) {
    const original = outgoing[method]
    outgoing[method] = (...given: unknown[]): never => {
      const [chunk] = given
      if (isReading && typeof chunk === 'string') read(Buffer.from(chunk))
      else if (isReading && chunk instanceof Uint8Array) read(chunk)
      // Over HTTP/2, `end` passes its chunk to `write`.
      if (method === 'end') isReading = false
      return Reflect.apply(original, outgoing, given) as never
    }
  }
  return (): void => {
    isReading = false
  }
}
