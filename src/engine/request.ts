import type { Caller } from '../identity/caller.ts'
import type { Endpoint, Upstream } from '../policy/model.ts'
import type { Priority } from '../policy/priority.ts'
import type { Charge } from '../quota/store.ts'
import type { Reading } from './classify/route.ts'
import type { Call, Timed } from './fields/calls.ts'

/** What is known of a request on arrival, whether it came from a socket, a log line or the command line. */
export interface RequestFacts {
  readonly method: string
  /** Path and query, as the client wrote them. */
  readonly target: string
  /** By lower-case name. */
  readonly headers: Readonly<Record<string, string | string[] | undefined>>
  /** The address at the other end of the connection. */
  readonly peer: string
  /** By default, any method but GET, HEAD and OPTIONS may have one. */
  readonly hasBody?: boolean
  /** Fastify's request, with what earlier plugins have put on it. */
  readonly decorated?: object | undefined
  /** Whom a gateway has already found it to be from, as its access log tells. */
  readonly caller?: Caller | undefined
}

/** What one policy snapshot makes of a request. */
export interface Classified extends Claims {
  readonly kind: 'classified'
  readonly caller: Caller
  /** The client's address, seen through trusted proxies. */
  readonly address: string
  /** Whether the peer is a trusted proxy, whose X-Forwarded-* headers are believed. */
  readonly trustedPeer: boolean
  /** Identity headers that this peer has no right to set. They must not reach the upstream. */
  readonly forbiddenHeaders: readonly string[]
  readonly method: string
  /** The path, decoded. Shedding learns routes from it. */
  readonly segments: readonly string[]
  /** Each request that the upstream may take it for. */
  readonly readings?: readonly Reading[]
  readonly endpoint: Endpoint
  /** Its endpoint's, or the sum for a request with several calls. */
  readonly cost: number
  readonly upstream: Upstream
  /** The longest wait for a slot, and then again for the response's headers: the endpoint's, or else the upstream's. */
  readonly timeoutMs: number
  readonly priority: Priority
  /** The endpoint is exempt, and the request spelt it as the policy does. */
  readonly exempt: boolean
  /** Set while a rule needs its body. Its claims are then only those that hold whatever the body says. */
  readonly unread?: Unread | undefined
  /** Set if a rule with `when` or `body.PATH` applies to its path. */
  readonly calls?: readonly Call[] | undefined
  /** Set for a CORS preflight, whose own claims are only its address's allowance. */
  readonly preflight?: Preflight | undefined
  /**
   * Set for a POST of which another method would ask more. It takes the values of the body's `_method` fields, or
   * undefined for a body that could hide any, and returns the request with those readings if they ask more.
   */
  readonly withFormMethods?: ((values: readonly string[] | undefined) => Classified | undefined) | undefined
}

export interface Unread {
  /** Whether its endpoint, and so its class, is the same whatever the body says. */
  readonly isEndpointKnown: boolean
  /** The request as its body shows it to be. `bytes` is undefined for gRPC, and for a body that a plugin has taken. */
  withBody(bytes: Buffer | undefined, timed?: Timed, isWhole?: boolean): Promise<Classified>
}

/** What the limits ask of a request. */
export interface Claims {
  readonly charges: readonly Charge[]
  readonly denials: readonly Denial[]
}

/** A limit that refuses the request however long it waits, as one whose rate for this caller is `deny` does. */
export interface Denial {
  readonly name: string
  readonly shadow: boolean
  /** Its calls together cost more than the limit holds. */
  readonly isTooDear?: true
  /** Why they could not be counted, if they only may. */
  readonly fault?: string | undefined
}

/** Any client can make up a preflight. This is the same request, for when the upstream answers it as an ordinary one. */
export interface Preflight extends Classified {
  /** What the upstream gets in place of the client's target: the same, less any `_method` parameter. */
  readonly target: string
}

/** A request that cannot be matched safely, such as one with a dot segment in its path. */
export interface Malformed {
  readonly kind: 'malformed'
  /** Fixed text, with nothing from the request in it. */
  readonly detail: string
}
