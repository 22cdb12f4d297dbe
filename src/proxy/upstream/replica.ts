import { createHash } from 'node:crypto'
import { isIP } from 'node:net'
import { buildConnector } from 'undici'
import type { Log } from '../../log.ts'
import type { Upstream } from '../../policy/model.ts'
import { Http2Sessions, type SessionUser } from './http2-sessions.ts'
import { type ConnectionSource, UpstreamConnection } from './upstream-connection.ts'

const FAILURE_LOG_INTERVAL_MS = 10_000
const UNIX = 'unix:'

/** Where a replica is. */
export interface Location {
  /** What logs, metrics and shedding call it: the policy's URL, with the address in place of a name. */
  readonly url: string
  /** The URL in the policy. */
  readonly listed: string
  /** Set for one address of a name. */
  readonly address?: string
  /** Looks that name up again. It never rejects. */
  readonly lookAgain?: () => Promise<void>
}

/**
 * The connections to one address of an upstream.
 * Idle connections are a stack. undici's Pool scans every connection for each request, open streams included.
 */
export class Replica implements ConnectionSource {
  readonly url: string
  /** The scheme, name and port that requests are addressed to. */
  readonly origin: string
  /** In hex. It stands for the replica in affinity, and is the same on every gateway. */
  readonly digest: string
  /** Opens a socket to its address, with TLS for `origin`'s name. It ignores the place that its options name. */
  readonly connect: buildConnector.connector
  readonly #upstream: string
  readonly #log: Log
  readonly #idle: UpstreamConnection[] = []
  readonly #sessions: Http2Sessions
  #quietUntilMs = 0
  #retired = false

  constructor({ url, listed, address, lookAgain }: Location, upstream: Upstream, log: Log) {
    const { name, ca, connectTimeoutMs, host } = upstream
    const socketPath = listed.startsWith(UNIX) ? listed.slice(UNIX.length) : undefined
    this.url = url
    this.origin = socketPath ? 'http://localhost' : listed
    this.digest = createHash('sha256').update(`${listed} ${url}`).digest('hex')
    this.#upstream = name
    this.#log = log

    const { protocol, hostname, port } = new URL(this.origin)
    // Left alone, undici checks the certificate against the Host header, which the client chose.
    const servername = certificateName(hostname, host)
    const target = { protocol, port, servername, hostname: address ?? hostname.replace(/^\[|\]$/g, '') }
    const dial = (allowH2: boolean): ((callback: buildConnector.Callback) => void) => {
      const open = buildConnector({ timeout: connectTimeoutMs, socketPath, allowH2, ...(ca !== undefined && { ca }) })
      return (callback): void =>
        open(target, (...result): void => {
          // If the name has moved, the call's next attempt finds its new addresses.
          if (result[0] && lookAgain) void lookAgain().then((): void => callback(...result))
          else callback(...result)
        })
    }
    const dialHttp1 = dial(false)
    this.connect = (_, callback): void => dialHttp1(callback)
    this.#sessions = new Http2Sessions(this.origin, dial(true), connectTimeoutMs)
  }

  take(fresh: boolean): UpstreamConnection {
    return (fresh ? undefined : this.#idle.pop()) ?? new UpstreamConnection(this.origin, this.connect, false)
  }

  takeSession(user: SessionUser, alone: boolean): void {
    this.#sessions.take(user, alone)
  }

  connectForSignIn(): UpstreamConnection {
    return new UpstreamConnection(this.origin, this.connect, true)
  }

  giveBack(connection: UpstreamConnection): void {
    if (this.#retired || connection.signedIn) connection.close()
    else this.#idle.push(connection)
  }

  /** One that has left the upstream is expected to go down. */
  logFailure(error: NodeJS.ErrnoException, message: string): void {
    if (this.#retired || performance.now() < this.#quietUntilMs) return
    this.#quietUntilMs = performance.now() + FAILURE_LOG_INTERVAL_MS
    this.#log.warn({ upstream: this.#upstream, url: this.url, code: error.code, cause: error.message }, message)
  }

  /** Calls under way finish first. */
  retire(): void {
    this.#retired = true
    this.#sessions.retire()
    for (const connection of this.#idle.splice(0)) connection.close()
  }
}

/** Whether a URL's host is a name. A Unix socket has no host. */
export function isName(hostname: string): boolean {
  return hostname !== '' && !hostname.startsWith('[') && !isIP(hostname)
}

/** The URL's host name. For an address, the upstream's `host` if it has one; Node then checks the address itself. */
function certificateName(hostname: string, host = ''): string | undefined {
  return [hostname, host.replace(/:\d+$/, '')].find(isName)
}
