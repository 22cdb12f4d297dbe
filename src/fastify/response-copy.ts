import type { ServerResponse } from 'node:http'
import { pipeline, type Readable, Transform } from 'node:stream'

// Ways to read a copy of an answer that a handler does not give as a string or a Buffer.

type Reader = (chunk: Uint8Array) => void

/** Whether a payload comes in parts. Fastify takes the web's streams, Node's, and their look-alikes. */
export function isStreamed(payload: unknown): boolean {
  return (payload instanceof Response ? payload.body : payload) instanceof ReadableStream || canPipe(payload)
}

/** Returns the payload to send in place of a streamed one. */
export function copyStreamed(payload: unknown, read: Reader): unknown {
  if (!canPipe(payload)) return copyWebPayload(payload, read)
  const copied = new Transform({
    transform(chunk: Buffer, _encoding, pass): void {
      read(chunk)
      pass(null, chunk)
    },
  })
  // Fastify hears of an error from the stream that it is given.
  return pipeline(payload, copied, (): void => {})
}

/** Tells the source of a streamed payload that nobody will read it. */
export function discardStreamed(payload: unknown): void {
  const body = payload instanceof Response ? payload.body : payload
  if (body instanceof ReadableStream) body.cancel().catch((): void => {})
  else (body as Readable).on('error', (): void => {}).destroy?.()
}

function canPipe(payload: unknown): payload is Readable {
  return typeof (payload as Readable | undefined)?.pipe === 'function'
}

function copyWebPayload(payload: unknown, read: Reader): unknown {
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
