// One replica of the soak's service. Its answers are such that a client can check every byte.
import { createHash } from 'node:crypto'
import { createServer, type IncomingMessage, type ServerResponse } from 'node:http'
import { WebSocketServer } from 'ws'
import { WorkerPool } from '../../src/cli/demo/worker-pool.ts'
import { systemClock } from '../../src/clock.ts'
import { announce } from '../harness/processes.ts'
import { EVENT_GAP_MS, eventText } from './events.ts'

/** 300 requests a second. */
const pool = new WorkerPool(6, 20, systemClock)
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

announce(server, Number(process.argv[2]), process.argv[3])
