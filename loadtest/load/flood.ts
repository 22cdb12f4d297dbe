import { connect, type Socket } from 'node:net'
import { setTimeout as sleep } from 'node:timers/promises'
import { type Answer, Tally } from './tally.ts'

const TIMEOUT_MS = 1000
/** A stalled generator makes up for no more than this. */
const MAX_CATCH_UP_MS = 50
const OPENED_AT_ONCE = 50
const OPEN_TIMEOUT_MS = 10_000
const readBuffer = Buffer.alloc(65_536)

export interface RawCall {
  readonly group: string
  readonly text: string
  /** It is sent only if more than this many connections are idle, which leaves those to other calls. */
  readonly leavesIdle?: number
}

/** The status of a response with a Content-Length, once all of it has arrived. */
export function statusIfWhole(received: string): number | undefined {
  const headEnd = received.indexOf('\r\n\r\n')
  if (headEnd < 0) return undefined
  const length = Number(/\r\ncontent-length: (\d+)/i.exec(received)?.[1] ?? 0)
  return received.length >= headEnd + 4 + length ? Number(received.slice(9, 12)) : undefined
}

interface Connection {
  readonly socket: Socket
  received: string
  /** Set while a call is open. */
  group: string | undefined
  sentAtMs: number
}

/** Open-loop load on raw kept-alive sockets, one call on each at a time. It is cheap enough to outrun a gateway. */
export class Flood {
  readonly tally = new Tally()
  readonly #connections: Connection[] = []
  readonly #idle: Connection[] = []
  #startMs = 0

  /** Each connection carries one uncounted call, which shows that the server has accepted it. */
  async open(url: string, count: number, callAt: (index: number) => RawCall): Promise<void> {
    const { hostname: host, port } = new URL(url)
    while (this.#connections.length < count) {
      for (let opened = 0; opened < OPENED_AT_ONCE; opened++) {
        this.#connect(host, Number(port)).write(callAt(this.#connections.length).text)
      }
      for (const endMs = performance.now() + OPEN_TIMEOUT_MS; this.#idle.length < this.#connections.length; ) {
        if (performance.now() > endMs) throw new Error(`Only ${this.#idle.length} of ${count} connections opened`)
        await sleep(1)
      }
    }
  }

  async offer(rps: number, seconds: number, callAt: (index: number) => RawCall): Promise<void> {
    this.#startMs = performance.now()
    let index = 0
    for (let nowMs = 0; nowMs < seconds * 1000; nowMs = this.#nowMs()) {
      const due = Math.floor((nowMs * rps) / 1000)
      const missed = Math.max(0, due - index - Math.ceil((MAX_CATCH_UP_MS * rps) / 1000))
      for (index += missed; index < due; index++) this.#send(callAt(index), nowMs)
      await sleep(1)
    }
    await sleep(TIMEOUT_MS)
    for (const connection of this.#connections) {
      this.#end(connection, 'timeout')
      connection.socket.destroy()
    }
  }

  #connect(host: string, port: number): Socket {
    const callback = (bytes: number): boolean => {
      connection.received += readBuffer.toString('latin1', 0, bytes)
      const status = statusIfWhole(connection.received)
      if (status === undefined) return true
      connection.received = ''
      this.#end(connection, status)
      this.#idle.push(connection)
      return true
    }
    const socket = connect({ host, port, noDelay: true, onread: { buffer: readBuffer, callback } })
    const connection: Connection = { socket, received: '', group: undefined, sentAtMs: 0 }
    socket.on('error', (): void => {}).on('close', (): void => this.#end(connection, 'error'))
    this.#connections.push(connection)
    return socket
  }

  #send({ group, text, leavesIdle = 0 }: RawCall, nowMs: number): void {
    let connection = this.#idle.length > leavesIdle ? this.#idle.shift() : undefined
    while (connection && !connection.socket.writable) connection = this.#idle.shift()
    if (!connection) return
    connection.group = group
    connection.sentAtMs = nowMs
    connection.socket.write(text, 'latin1')
    this.tally.sent(group, nowMs)
  }

  #end(connection: Connection, answer: Answer): void {
    const { group, sentAtMs } = connection
    if (group === undefined) return
    const nowMs = this.#nowMs()
    connection.group = undefined
    this.tally.ended(group, sentAtMs, nowMs, nowMs - sentAtMs > TIMEOUT_MS ? 'timeout' : answer)
  }

  #nowMs(): number {
    return performance.now() - this.#startMs
  }
}
