import { createHash, randomBytes, randomUUID } from 'node:crypto'
import { Readable } from 'node:stream'
import { setTimeout as sleep } from 'node:timers/promises'
import { request } from 'undici'
import { WebSocket } from 'ws'
import { CALLER_HEADER } from '../harness/gateway.ts'
import { times } from '../harness/statistics.ts'
import { eventText } from './events.ts'
import type { Result } from './verdicts.ts'

/** Far longer than any call of the soak takes. */
const HUNG_MS = 25_000
const SOCKET_MESSAGES = 5

export interface Visit {
  readonly origin: string
  readonly caller: string
  /** When the client walks away, if it does. */
  readonly abortAfterMs: number | undefined
}

/** Runs one exchange, and says how it ended. */
export async function attempt(
  { abortAfterMs }: Visit,
  exchange: (signal: AbortSignal) => Promise<Result>,
): Promise<Result> {
  const leave = new AbortController()
  const timer = setTimeout((): void => leave.abort(), abortAfterMs ?? HUNG_MS)
  try {
    return await exchange(leave.signal)
  } catch {
    if (!leave.signal.aborted) return 'broken'
    return abortAfterMs === undefined ? 'hung' : 'aborted'
  } finally {
    clearTimeout(timer)
  }
}

interface Ask {
  readonly headers?: Record<string, string>
  readonly body?: Buffer | Readable | undefined
}

function expectText(visit: Visit, path: string, { headers, body }: Ask, expected: string): Promise<Result> {
  return attempt(visit, async (signal): Promise<Result> => {
    const options = { method: body ? 'POST' : 'GET', headers: { ...headers, [CALLER_HEADER]: visit.caller } }
    const response = await request(visit.origin + path, { ...options, body, signal })
    const text = await response.body.text()
    if (response.statusCode !== 200) return response.statusCode
    return text === expected ? 'ok' : 'corrupt'
  })
}

async function* inTwoParts(body: Buffer): AsyncGenerator<Buffer> {
  yield body.subarray(0, body.length >> 1)
  await sleep(100)
  yield body.subarray(body.length >> 1)
}

/** A GET, or with `bytes` a POST. The answer must be the digest of this very call. */
export function call(visit: Visit, route: string, bytes?: number, chunked = false): Promise<Result> {
  const path = `/${route}/${randomUUID()}`
  const content = randomBytes(bytes ?? 0)
  const body = chunked ? Readable.from(inTwoParts(content)) : bytes === undefined ? undefined : content
  return expectText(visit, path, { body }, createHash('sha256').update(path).update(content).digest('hex'))
}

export function eventStream(visit: Visit, route: string, events: number): Promise<Result> {
  const expected = times(events, (index): string => eventText(index + 1)).join('')
  return expectText(visit, `/${route}/${randomUUID()}`, { headers: { 'x-events': String(events) } }, expected)
}

export function webSocket(visit: Visit): Promise<Result> {
  const converse = (signal: AbortSignal): Promise<Result> =>
    new Promise((resolve, reject): void => {
      const socket = new WebSocket(`${visit.origin}/socket`, { headers: { [CALLER_HEADER]: visit.caller } })
      const id = randomUUID()
      let echoed = 0
      const speak = (): void => socket.send(`${id} ${echoed}`, (): void => {})
      signal.addEventListener('abort', (): void => socket.terminate())
      socket.on('open', speak).on('error', reject)
      socket.on('unexpected-response', (_request, response): void => {
        resolve(response.statusCode as number)
        socket.terminate()
      })
      socket.on('message', (message): void => {
        if (String(message) !== `${id} ${echoed}`) resolve('corrupt')
        if (++echoed < SOCKET_MESSAGES) setTimeout(speak, 200)
        else socket.close(1000)
      })
      socket.on('close', (code): void => (code === 1000 && echoed === SOCKET_MESSAGES ? resolve('ok') : reject()))
    })
  return attempt(visit, converse)
}
