import type { IncomingHttpHeaders } from 'node:http'
import type { Exchange } from '../../fastify/exchange.ts'
import type { Outcome, ReplicaCall } from '../../shedding/work.ts'
import { type SignIn, signInOf } from '../sign-in.ts'
import type { Replica } from './replica.ts'
import type { ReplicaGroup } from './replica-group.ts'
import { type Session, sessionOf } from './session.ts'
import type { ReplicaSource } from './upstream-call.ts'
import type { ConnectionSource } from './upstream-connection.ts'

/** Chooses the replica for each attempt of one call: by a sign-in, by affinity, or else by load. */
export class ReplicaChoice implements ReplicaSource {
  /** The latest attempt, by which its replica is judged. */
  attempt: ReplicaCall | undefined
  readonly #exchange: Exchange
  readonly #replicas: ReplicaGroup
  #signIn: SignIn | undefined
  #session: Session | undefined
  #isUploading = false

  constructor(exchange: Exchange, replicas: ReplicaGroup) {
    this.#exchange = exchange
    this.#replicas = replicas
  }

  /** `headers` are the upstream's. */
  sawRequest(headers: IncomingHttpHeaders): void {
    const { client, request } = this.#exchange
    this.#session = sessionOf(request, headers)
    this.#signIn = signInOf(client, request)
  }

  uploadBegan(): void {
    this.#isUploading = true
  }

  uploadEnded(): void {
    this.#isUploading = false
    this.attempt?.uploadEnded()
  }

  next(retry: Outcome | undefined): ConnectionSource {
    if (retry) this.attempt?.end(retry)
    const { urls, byUrl } = this.#replicas
    const signedIn = this.#signIn?.urlsAmong(byUrl)
    const ranked = signedIn ? undefined : this.#session?.rank(byUrl)
    this.attempt = this.#exchange.admission.pickReplica(this.attempt?.url, signedIn ?? urls, ranked)
    if (this.#isUploading) this.attempt.uploadBegan()
    const replica = byUrl.get(this.attempt.url) as Replica
    this.#session?.sentTo(replica)
    return this.#signIn?.at(replica) ?? replica
  }

  hasSpare(): boolean {
    return this.#replicas.hasSpare(this.attempt?.url)
  }

  sawHead(status: number, headers: IncomingHttpHeaders): void {
    this.#signIn?.sawHead(status, headers)
    this.#session?.tagAnswer(headers)
  }
}
