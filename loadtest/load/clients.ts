import autocannon from 'autocannon'
import { Pool } from 'undici'
import { type Answer, outcomeOf } from './tally.ts'

export interface Call {
  readonly method: string
  readonly path: string
  readonly headers: Readonly<Record<string, string>>
  readonly body?: string
}

/** Sends one call, and never rejects. */
export type Send = (call: Call) => Promise<Answer>

const ignore = (): void => {}
/** As autocannon's own workers do, this replaces its histograms, which take megabytes for each instance. */
const unrecorded = { __custom: true, recordValue: ignore, destroy: ignore }
const WITHOUT_STATISTICS = {
  histograms: { latencies: unrecorded, requests: unrecorded, throughput: unrecorded },
  skipAggregateResult: true,
  sampleInt: 100,
}

/**
 * An autocannon instance for each call. Its own rate option is closed-loop: it sends less when the server slows,
 * which hides a collapse.
 */
export function autocannonClient(url: string, timeoutSeconds: number): Send {
  return (call): Promise<Answer> =>
    new Promise((resolve): void => {
      const deadlineMs = performance.now() + timeoutSeconds * 1000
      const setupClient = (client: NodeJS.EventEmitter): void => {
        client.on('response', (status: number): void => resolve(performance.now() > deadlineMs ? 'timeout' : status))
        client.on('timeout', (): void => resolve('timeout'))
        // A client says that it is done just before it says that it timed out.
        client.on('done', (): void => queueMicrotask((): void => resolve('error')))
      }
      const requests = [{ ...call } as autocannon.Request]
      const options = { url, requests, connections: 1, amount: 1, timeout: timeoutSeconds, setupClient }
      autocannon({ ...options, ...WITHOUT_STATISTICS }, (): void => resolve('error'))
    })
}

interface KeepAliveClient {
  readonly send: Send
  /** How often each error, or each status that is neither a success nor a refusal, was met. */
  readonly failures: ReadonlyMap<string, number>
  close(): Promise<void>
}

/** Reuses idle connections and verifies TLS, for high rates and real networks. It never retries or redirects. */
export function keepAliveClient(origin: string, timeoutSeconds: number): KeepAliveClient {
  const pool = new Pool(origin)
  const failures = new Map<string, number>()
  const note = (cause: string): void => void failures.set(cause, (failures.get(cause) ?? 0) + 1)
  const send: Send = (call): Promise<Answer> =>
    new Promise((resolve): void => {
      const giveUp = new AbortController()
      const timer = setTimeout((): void => {
        resolve('timeout')
        giveUp.abort()
      }, timeoutSeconds * 1000)
      const ask = async (): Promise<void> => {
        const { statusCode, body } = await pool.request({ ...call, signal: giveUp.signal })
        for await (const _chunk of body);
        if (outcomeOf(statusCode) === 'failed') note(`status ${statusCode}`)
        resolve(statusCode)
      }
      ask()
        .catch((error: NodeJS.ErrnoException): void => {
          if (!giveUp.signal.aborted) note(error.code ?? error.message)
          resolve('error')
        })
        .finally((): void => clearTimeout(timer))
    })
  return { send, failures, close: (): Promise<void> => pool.destroy() }
}
