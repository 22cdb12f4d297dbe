import { isIP } from 'node:net'
import { buildConnector, Client } from 'undici'
import type { Log } from '../log.ts'
import type { Upstream } from '../policy/model.ts'
import { keepEarlyAnswers } from './early-answer.ts'

const FAILURE_LOG_INTERVAL_MS = 10_000
/** Node's own 16 KiB is too little for services that set many cookies. */
const MAX_RESPONSE_HEADER_BYTES = 128 * 1024

/** One socket's worth of undici. It reconnects by itself when its socket has closed. */
export interface UpstreamConnection {
  readonly client: Client
  /** Whether its socket has carried a response before, and so may have gone stale since. */
  reused: boolean
}

/**
 * The connections to one address of an upstream.
 * Idle connections are a stack. undici's Pool scans every connection for each request, open streams included.
 */
export class Replica {
  readonly url: string
  readonly #upstream: string
  readonly #log: Log
  readonly #options: Client.Options
  readonly #idle: UpstreamConnection[] = []
  #quietUntilMs = 0
  #retired = false

  constructor(url: string, { name, ca, connectTimeoutMs, host }: Upstream, log: Log) {
    this.url = url
    this.#upstream = name
    this.#log = log
    const connect = buildConnector({ timeout: connectTimeoutMs, ...(ca !== undefined && { ca }) })
    const servername = certificateName(url, host)
    this.#options = {
      // Left alone, undici checks the certificate against the Host header, which the client chose.
      connect: (options, callback): void =>
        connect({ ...options, servername }, (...result) => {
          if (result[1]) keepEarlyAnswers(result[1])
          callback(...result)
        }),
      // undici's timers are coarse and cut idle streams. Each call keeps its own deadline.
      headersTimeout: 0,
      bodyTimeout: 0,
      maxHeaderSize: MAX_RESPONSE_HEADER_BYTES,
    }
  }

  /** A `fresh` connection cannot be stale. */
  take(fresh: boolean): UpstreamConnection {
    return (fresh ? undefined : this.#idle.pop()) ?? this.#newConnection()
  }

  giveBack(connection: UpstreamConnection): void {
    connection.reused = true
    if (this.#retired) connection.client.close(ignore)
    else this.#idle.push(connection)
  }

  discard(connection: UpstreamConnection): void {
    connection.client.destroy(ignore)
  }

  /** The client is told nothing of the cause, so the operator is. */
  logFailure(error: NodeJS.ErrnoException, message: string): void {
    if (performance.now() < this.#quietUntilMs) return
    this.#quietUntilMs = performance.now() + FAILURE_LOG_INTERVAL_MS
    this.#log.warn({ upstream: this.#upstream, url: this.url, code: error.code, cause: error.message }, message)
  }

  /** Calls under way finish first. */
  retire(): void {
    this.#retired = true
    for (const { client } of this.#idle.splice(0)) client.close(ignore)
  }

  #newConnection(): UpstreamConnection {
    const connection = { client: new Client(this.url, this.#options), reused: false }
    connection.client.on('connect', () => {
      connection.reused = false
    })
    return connection
  }
}

/** The URL's host name. For an address, the upstream's `host` if it has one; undici then checks the address itself. */
function certificateName(url: string, host: string | undefined): string | undefined {
  const names = [new URL(url).hostname, host?.replace(/:\d+$/, '')]
  return names.find((name) => name && !name.startsWith('[') && !isIP(name))
}

function ignore(): void {}
