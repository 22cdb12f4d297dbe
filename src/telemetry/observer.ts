import type { Refusal } from '../engine/refusal.ts'
import type { Classified } from '../engine/request.ts'
import type { SheddingEvent } from '../shedding/status.ts'

/** How a request that was not refused ended. */
export type Ending = 'answered' | 'unreachable' | 'timeout' | 'abandoned'

/** Why a request or connection was turned away before any quota or shedding. */
export type BadRequest = 'malformed' | 'headers_too_large' | 'body_too_large' | 'slow_client' | 'too_many_connections'

/** What the gateway reports for metrics, logs and the operator API. It is on every request's path, so it is cheap. */
export interface Observer {
  refused(request: Classified, refusal: Refusal, requestId: string): void
  /** A shadow limit, or shadow shedding, would have refused. The request goes on. */
  wouldRefuse(request: Classified, refusal: Refusal, requestId: string): void
  /** `status` is 0 when the client left before one. `latencyMs` runs from arrival to the response's headers. */
  ended(request: Classified, ending: Ending, status: number, latencyMs: number, requestId: string): void
  /** A charge of this limit was settled with no final count of its tokens. */
  estimated(limit: string): void
  badRequest(reason: BadRequest): void
  /** A bottleneck or a replica has changed state. */
  sheddingChanged(event: SheddingEvent): void
  /** `error` is why it failed, if its message is meant for the operator. */
  reloaded(succeeded: boolean, error?: Error): void
}
