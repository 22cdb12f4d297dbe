// One replica of the soak's service. Its answers are such that a client can check every byte.
import { createHash } from 'node:crypto'
import type { EventEmitter } from 'node:events'
import { createServer, type IncomingMessage, type ServerResponse } from 'node:http'
import { createServer as createTcpServer } from 'node:net'
import {
  Server,
  ServerCredentials,
  type ServerDuplexStream,
  type ServerUnaryCall,
  type sendUnaryData,
} from '@grpc/grpc-js'
import { WebSocketServer } from 'ws'
import { WorkerPool } from '../../src/cli/demo/worker-pool.ts'
import { systemClock } from '../../src/clock.ts'
import { parsePreface } from '../../src/proxy/listener/http2-listener.ts'
import { readOpening } from '../../src/proxy/listener/opening-bytes.ts'
import { SHOP } from '../../test/support/grpc.ts'
import { announce } from '../harness/processes.ts'
import { EVENT_GAP_MS, eventText } from './events.ts'

/** 300 requests a second. */
const pool = new WorkerPool(6, 20, systemClock)
const GRPC_CALL_MS = 20
let open = 0

function stream(response: ServerResponse, events: number): void {
  let sent = 0
  response.writeHead(200, { 'content-type': 'text/event-stream' }).flushHeaders()
  const timer = setInterval((): void => {
    response.write(eventText(++sent))
    if (sent === events) response.end()
  }, EVENT_GAP_MS)
  response.on('close', (): void => clearInterval(timer))
}

function digest(request: IncomingMessage, response: ServerResponse): void {
  const hash = createHash('sha256').update(`${request.url}`)
  request.on('data', (chunk): unknown => hash.update(chunk))
  request.on('end', (): void => pool.submit((): unknown => response.end(hash.digest('hex'))))
}

const server = createServer((request, response): void => {
  if (request.url === '/open') return void response.end(String(open))
  open++
  response.on('close', (): number => open--)
  const events = Number(request.headers['x-events'])
  if (events > 0) stream(response, events)
  else digest(request, response)
})

new WebSocketServer({ server }).on('connection', (socket): void => {
  open++
  socket.on('message', (message): void => socket.send(message))
  socket.on('error', (): void => {}).on('close', (): number => open--)
})

function countOpen(call: EventEmitter): void {
  open++
  // grpc-js says this of a call that has ended well too.
  call.once('cancelled', (): number => open--)
}

const grpc = new Server()
grpc.addService(SHOP, {
  get(call: ServerUnaryCall<string, string>, done: sendUnaryData<string>): void {
    countOpen(call)
    setTimeout(done, GRPC_CALL_MS, null, call.request)
  },
  chat(call: ServerDuplexStream<string, string>): void {
    countOpen(call)
    call.pipe(call)
  },
})
const injector = grpc.createConnectionInjector(ServerCredentials.createInsecure())

/** Both protocols share a port, so that a restart or a move of this replica reaches both. */
const port = createTcpServer({ noDelay: true }, (socket): void => {
  readOpening(
    socket.on('error', (): void => {}),
    parsePreface,
    ({ isHttp2 }): void => {
      if (isHttp2) injector.injectConnection(socket)
      else server.emit('connection', socket.resume())
    },
  )
})

announce(port, Number(process.argv[2]), process.argv[3])
