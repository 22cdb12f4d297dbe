import type { IncomingHttpHeaders } from 'node:http'
import { constants } from 'node:http2'
import type { Classified } from '../engine/request.ts'
import type { ClientConnection } from '../fastify/client-connection.ts'
import type { Responder } from '../fastify/responder.ts'
import type { SessionUser } from './upstream/http2-sessions.ts'
import type { Replica } from './upstream/replica.ts'
import type { ConnectionSource, UpstreamConnection } from './upstream/upstream-connection.ts'

/** The schemes that sign in a connection rather than a request. */
const SCHEMES = 'NTLM|Negotiate|Nego2|Kerberos|CredSSP|PKU2U'
/** One of those, or an NTLM message under any other name. */
const CREDENTIALS = new RegExp(`(?:^|,)\\s*(?:(?:${SCHEMES})\\b|\\S+\\s+TlRMTVNT)`, 'i')
const NEXT_STEP = new RegExp(`(?:^|,)\\s*(?:${SCHEMES}) +[\\w+/]`, 'i')

interface Kept {
  readonly replica: Replica
  readonly connection: UpstreamConnection
}

/** Each client connection's own upstream connections that are not in use, by the upstream's name. */
const keptFor = new WeakMap<ClientConnection, Map<string, Kept>>()

/** Undefined for a request that may use a pooled connection. */
export function signInOf({ connection, incoming }: Responder, request: Classified): SignIn | undefined {
  const { authorization } = incoming.headers
  const { name } = request.upstream
  const shared = request.trustedPeer || connection.forwardsForOthers
  const offered = authorization !== undefined && CREDENTIALS.test(authorization)
  return offered || (!shared && keptFor.get(connection)?.has(name)) ? new SignIn(connection, name, shared) : undefined
}

/**
 * One request's use of an upstream connection that belongs to its client's connection, as NTLM needs.
 * A proxy's connection carries strangers' requests too, so there a sign-in lasts only for the request that completes it.
 */
export class SignIn implements ConnectionSource {
  readonly #client: ClientConnection
  readonly #upstream: string
  readonly #shared: boolean
  #replica!: Replica
  #awaitsNextStep = false

  constructor(client: ClientConnection, upstream: string, shared: boolean) {
    this.#client = client
    this.#upstream = upstream
    this.#shared = shared
  }

  /** The replica that knows this client, alone in a list, if it is still one of `replicas`. */
  urlsAmong(replicas: ReadonlyMap<string, Replica>): string[] | undefined {
    const url = keptFor.get(this.#client)?.get(this.#upstream)?.replica.url
    return url !== undefined && replicas.has(url) ? [url] : undefined
  }

  at(replica: Replica): this {
    this.#replica = replica
    return this
  }

  take(): UpstreamConnection {
    const kept = this.#takeKept()
    if (kept?.replica === this.#replica) return kept.connection
    kept?.connection.close()
    return this.#replica.connectForSignIn()
  }

  takeSession(user: SessionUser): void {
    this.#replica.takeSession(user, true)
  }

  sawHead(status: number, headers: IncomingHttpHeaders): void {
    this.#awaitsNextStep = status === 401 && NEXT_STEP.test(String(headers['www-authenticate']))
    // A stream has no next request. This is how IIS sends a browser back to HTTP/1.1 for a sign-in of several steps.
    if (this.#awaitsNextStep) this.#client.stream?.close(constants.NGHTTP2_HTTP_1_1_REQUIRED)
  }

  giveBack(connection: UpstreamConnection): void {
    if (this.#client.socket.destroyed || (this.#shared && !this.#awaitsNextStep)) {
      connection.close()
      return
    }
    // A pipelined request may have left one there meanwhile.
    this.#takeKept()?.connection.close()
    const kept = keptFor.get(this.#client) ?? startKeeping(this.#client)
    kept.set(this.#upstream, { replica: this.#replica, connection })
  }

  logFailure(error: NodeJS.ErrnoException, message: string): void {
    this.#replica.logFailure(error, message)
  }

  #takeKept(): Kept | undefined {
    const all = keptFor.get(this.#client)
    const kept = all?.get(this.#upstream)
    all?.delete(this.#upstream)
    return kept
  }
}

function startKeeping(client: ClientConnection): Map<string, Kept> {
  const kept = new Map<string, Kept>()
  keptFor.set(client, kept)
  client.socket.once('close', () => {
    for (const { connection } of kept.values()) connection.close()
  })
  return kept
}
