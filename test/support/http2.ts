import { once } from 'node:events'
import { connect, createSecureServer, createServer } from 'node:http2'
import { setImmediate as nextTurn } from 'node:timers/promises'
import { onTestFinished } from 'vitest'
import { answerOk, serve } from './gateway-http.ts'

/** A service that speaks only HTTP/2, and stops when the test ends. `seen` lists the requests that reached it. */
export async function http2UpstreamWith(handle = answerOk, { tls = undefined, ...options } = {}) {
  const seen = []
  const server = (tls ? createSecureServer : createServer)({ ...tls, ...options }, (incoming, outgoing) => {
    seen.push(incoming)
    handle(incoming, outgoing)
  })
  return { seen, ...(await serve(server, 0, tls ? 'https' : 'http')) }
}

/** One HTTP/2 connection. */
export function http2Client(url, options = {}) {
  const session = connect(url, options).on('error', () => {})
  // Node can loop until memory runs out if a session is destroyed inside one of its own events.
  onTestFinished(() => nextTurn().then(() => session.destroy()))

  /** Leaves the body open. `answer` resolves when the stream closes, however it does. */
  function begin(path = '/', headers = {}, streamOptions = { endStream: false }) {
    const stream = session.request({ ':method': 'POST', ':path': path, ...headers }, streamOptions)
    const read = { text: '' }
    stream.on('response', (given) => Object.assign(read, { status: given[':status'], headers: given }))
    stream.on('trailers', (trailers) => Object.assign(read, { trailers }))
    stream.on('error', () => {}).on('data', (chunk) => (read.text += chunk.toString('latin1')))
    const answer = new Promise((resolve) => stream.on('close', () => resolve({ ...read, rstCode: stream.rstCode })))
    return Object.assign(stream, { got: read, answer })
  }

  const get = (path = '/', headers = {}) => begin(path, { ':method': 'GET', ...headers }, { endStream: true }).answer
  return { session, begin, get, goaway: () => once(session, 'goaway') }
}
