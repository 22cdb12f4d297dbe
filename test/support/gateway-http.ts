import { once } from 'node:events'
import { createServer, request } from 'node:http'
import { createServer as createTlsServer, request as tlsRequest } from 'node:https'
import { connect, createServer as createTcpServer, isIPv6 } from 'node:net'
import { buffer } from 'node:stream/consumers'
import { expect, onTestFinished } from 'vitest'

export const eventually = (read) => expect.poll(read, { timeout: 30_000, interval: 10 })

/** Reads the body, then answers `ok`. */
export async function answerOk(incoming, outgoing) {
  incoming.body = await buffer(incoming).catch(() => undefined)
  outgoing.end('ok')
}

/** A service on loopback that stops when the test ends. `seen` lists the requests that reached it. */
export async function upstreamWith(handle = answerOk, { tls = undefined, port = 0, host = '127.0.0.1' } = {}) {
  const seen = []
  const options = { maxHeaderSize: 1 << 20, keepAliveTimeout: 60_000, ...tls }
  const server = (tls ? createTlsServer : createServer)(options, (incoming, outgoing) => {
    seen.push(incoming)
    handle(incoming, outgoing)
  })
  server.maxHeadersCount = 0
  return { seen, ...(await serve(server, port, tls ? 'https' : 'http', host)) }
}

/** A service that leaves each request to `/hold…` unanswered in `held`, and answers the others. */
export async function holdingUpstream() {
  const held = []
  const upstream = await upstreamWith((incoming, outgoing) => {
    if (incoming.url.startsWith('/hold')) held.push(outgoing)
    else answerOk(incoming, outgoing)
  })
  const holding = (count) => eventually(() => held.length).toBe(count)
  return { ...upstream, held, holding }
}

/** A service that writes its own bytes. `onRequest` gets the socket and the text of each read. */
export function rawUpstream(onRequest) {
  const server = createTcpServer((socket) => socket.on('data', (data) => onRequest(socket, data.toString('latin1'))))
  return serve(server, 0, 'http')
}

export async function serve(server, port, scheme, host = '127.0.0.1') {
  const sockets = []
  server.on('connection', (socket) => sockets.push(socket.on('error', () => {})))
  await once(server.listen({ port, host, backlog: 4096 }), 'listening')
  const stop = () => {
    server.close()
    for (const socket of sockets) socket.destroy()
  }
  onTestFinished(stop)
  const bound = server.address().port
  return { server, sockets, stop, port: bound, url: `${scheme}://${isIPv6(host) ? `[${host}]` : host}:${bound}` }
}

/** Starts a request on a connection of its own and leaves its body open. `path` is sent as written. */
export function begin(url, path = '/', options = {}) {
  const headers = { connection: 'keep-alive', ...options.headers }
  const outgoing = (url.startsWith('https') ? tlsRequest : request)(url, { path, agent: false, ...options, headers })
  onTestFinished(() => void outgoing.destroy())
  const response = new Promise((resolve, reject) => outgoing.on('response', resolve).on('error', reject))
  response.catch(() => {})
  return Object.assign(outgoing, { response, answer: () => response.then(readAnswer) })
}

export function send(url, path = '/', { body = undefined, ...options } = {}) {
  return begin(url, path, options).end(body).answer()
}

async function readAnswer(incoming) {
  const body = await buffer(incoming)
  const { statusCode: status, statusMessage: reason, headers } = incoming
  return { status, reason, headers, body, text: body.toString(), json: () => JSON.parse(body) }
}

/** The statuses of requests sent one after another. Each is a path, or a path and options. */
export async function statuses(url, ...requests) {
  const seen = []
  for (const each of requests) seen.push((await send(url, ...[each].flat())).status)
  return seen
}

/** A bare connection. `text` grows with what it reads, and `ended` resolves to all of it when it closes. */
export async function rawClient(url, text = '') {
  const socket = connect(new URL(url).port, '127.0.0.1')
  onTestFinished(() => void socket.destroy())
  const client = Object.assign(socket, { text: '' })
  socket.on('data', (data) => {
    client.text += data.toString('latin1')
  })
  client.ended = new Promise((resolve) => socket.on('error', () => {}).on('close', () => resolve(client.text)))
  await once(socket, 'connect')
  socket.write(text, 'latin1')
  return client
}

/** Writes `chunk` for as long as the other end takes it, and counts the bytes. */
export function pour(writable, chunk = Buffer.alloc(1 << 16, 'x')) {
  const poured = { bytes: 0 }
  const write = () => {
    do poured.bytes += chunk.length
    while (writable.write(chunk))
  }
  writable.on('drain', write)
  write()
  return poured
}
