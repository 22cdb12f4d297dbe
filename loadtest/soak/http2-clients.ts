import { createHash, randomBytes, randomUUID } from 'node:crypto'
import { type ClientHttp2Session, connect } from 'node:http2'
import { setTimeout as sleep } from 'node:timers/promises'
import { type Client, Metadata, type ServiceError, status } from '@grpc/grpc-js'
import { SHOP, shopClient } from '../../test/support/grpc.ts'
import { CALLER_HEADER } from '../harness/gateway.ts'
import { attempt, type Visit } from './clients.ts'
import type { Result } from './verdicts.ts'

const CHAT_MESSAGES = 5

/** One of each for a gateway, for the whole soak, so that anything that a stream leaves on its connection adds up. */
const sessions = new Map<string, ClientHttp2Session>()
const channels = new Map<string, Client>()

function sessionTo(origin: string): ClientHttp2Session {
  const session = sessions.get(origin) ?? connect(origin).on('error', (): void => {})
  sessions.set(origin, session)
  session.unref()
  return session
}

function channelTo(origin: string): Client {
  const channel = channels.get(origin) ?? shopClient(origin)
  channels.set(origin, channel)
  return channel
}

/** A POST over HTTP/2. The answer must be the digest of this very call. */
export function http2Call(visit: Visit, bytes: number): Promise<Result> {
  const path = `/upload/${randomUUID()}`
  const content = randomBytes(bytes)
  const expected = createHash('sha256').update(path).update(content).digest('hex')
  const headers = { ':method': 'POST', ':path': path, 'content-length': bytes, [CALLER_HEADER]: visit.caller }
  const exchange = (signal: AbortSignal): Promise<Result> =>
    new Promise((resolve, reject): void => {
      let text = ''
      const stream = sessionTo(visit.origin).request(headers, { signal }).end(content)
      stream.on('error', reject).on('data', (chunk): string => (text += chunk))
      stream.on('response', (head): unknown => head[':status'] === 200 || resolve(head[':status'] as number))
      stream.on('close', (): void => (stream.rstCode ? reject() : resolve(text === expected ? 'ok' : 'corrupt')))
    })
  return attempt(visit, exchange)
}

/** Only a shed has a pushback. */
function resultOf(error: ServiceError): Result {
  if (error.code !== status.UNAVAILABLE) throw error
  return error.metadata.get('grpc-retry-pushback-ms').length > 0 ? 503 : 502
}

const metadataOf = ({ caller }: Visit): Metadata => Metadata.fromHttp2Headers({ [CALLER_HEADER]: caller })

export function unaryCall(visit: Visit): Promise<Result> {
  const id = randomUUID()
  const exchange = (signal: AbortSignal): Promise<Result> =>
    new Promise<Result>((resolve, reject): void => {
      const done = (error: ServiceError | null, answer?: string): void =>
        error ? reject(error) : resolve(answer === id ? 'ok' : 'corrupt')
      const options = { deadline: Date.now() + 60_000 }
      const channel = channelTo(visit.origin)
      const call = channel.makeUnaryRequest(SHOP.get.path, Buffer.from, String, id, metadataOf(visit), options, done)
      signal.addEventListener('abort', (): void => call.cancel())
    }).catch(resultOf)
  return attempt(visit, exchange)
}

/** Each message waits for the echo of the one before. */
export function chat(visit: Visit): Promise<Result> {
  const id = randomUUID()
  const converse = async (signal: AbortSignal): Promise<Result> => {
    const call = channelTo(visit.origin).makeBidiStreamRequest(SHOP.chat.path, Buffer.from, String, metadataOf(visit))
    let echoed = 0
    signal.addEventListener('abort', (): void => call.cancel())
    call.write(`${id} 0`)
    for await (const message of call) {
      if (message !== `${id} ${echoed}`) return 'corrupt'
      await sleep(200)
      if (++echoed < CHAT_MESSAGES) call.write(`${id} ${echoed}`)
      else call.end()
    }
    return echoed === CHAT_MESSAGES ? 'ok' : 'corrupt'
  }
  return attempt(visit, (signal): Promise<Result> => converse(signal).catch(resultOf))
}
