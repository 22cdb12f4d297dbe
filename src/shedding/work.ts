import type { Priority } from '../policy/priority.ts'

/** What shedding needs to know of a request. */
export interface Work {
  readonly priority: Priority
  readonly caller: { readonly id: string }
  readonly endpoint: { readonly name: string; readonly cost: number }
  readonly upstream: { readonly name: string }
  /** The longest wait for a slot. The default is the upstream's timeout. */
  readonly timeoutMs?: number
  readonly method: string
  /** The path, decoded. */
  readonly segments: readonly string[]
}

/** The policy's bounds on the calls in flight to one upstream. */
export interface Bounds {
  readonly min: number
  readonly max: number
}

/** How a request that held a slot ended. */
export type Outcome =
  /** A status below 500. A 401 or a 404 can cost as much work as a 200. */
  | 'answered'
  /** It said that it is unavailable: a 503. */
  | 'rejected'
  /** Any other 5xx, or a connection that broke. */
  | 'failed'
  /** No connection could be opened. */
  | 'unreachable'
  /** Our deadline passed first. */
  | 'timeout'
  /** The client left first. The upstream is probably still working. */
  | 'abandoned'
  /** Its duration says nothing of the upstream: it was never sent, or it ran at the client's pace. */
  | 'unmeasured'

export function outcomeOf(status: number): Outcome {
  if (status < 500) return 'answered'
  return status === 503 ? 'rejected' : 'failed'
}

export interface Permit {
  readonly kind: 'permit'
  /** Set in shadow mode when the request would have been shed. */
  readonly wouldShed: Shed | undefined
  /** A streamed answer has begun. Its time in the upstream's queue is over, and the rest is its length. */
  firstByte(): void
  /** The call continues without a slot. It still counts towards the policy's maximum. */
  park(): void
  /** Only the first call counts. */
  release(outcome: Outcome): void
}

/** A permit that holds no slot. */
export const UNLIMITED: Permit = {
  kind: 'permit',
  wouldShed: undefined,
  firstByte(): void {},
  park(): void {},
  release(): void {},
}

export interface Shed {
  readonly kind: 'shed'
  /** What is full. */
  readonly cause: 'upstream' | 'gateway'
  /** The least that the client should stay away, before jitter. */
  readonly waitMs: number
}

/** A place in the queue for a slot. */
export interface Ticket {
  readonly kind: 'ticket'
  /** Leaves the queue. The callback is not called afterwards. */
  cancel(): void
}

export interface UpstreamLoad {
  readonly upstream: string
  /** For the whole fleet, summed over the bottlenecks found. Infinity while there is none. */
  readonly limit: number
  /** This gateway's part of it. */
  readonly share: number
  readonly inFlight: number
  readonly queued: number
  /** How many gateways share the limit, this one included. */
  readonly gateways: number
  /** Each measured endpoint's mean latency without queueing, by name. */
  readonly unloadedMs: ReadonlyMap<string, number>
}

/** One attempt at one replica. */
export interface ReplicaCall {
  readonly url: string
  /** Whether it needs no slot. A trial of an ejected replica may take long, and uses none of the others' workers. */
  readonly slotless: boolean
  /** A streamed answer has begun, which is what the replica is judged by. It counts as load until `end`. */
  firstByte(): void
  /** The request's body comes at the client's pace. The replica is not timed until that has ended. */
  uploadBegan(): void
  uploadEnded(): void
  /** Only the first call counts. Returns what to release the slot with: a sick replica says nothing of the others. */
  end(outcome: Outcome): Outcome
}

/** Decides which requests reach each upstream. */
export interface Admitter {
  /** Refuses work that has no hope of a slot, before anything is spent on it. Call it once a request. */
  screen(work: Work): Shed | undefined
  /** Takes a slot or refuses. With a ticket, the answer comes later through `onTurn`, exactly once. */
  acquire(work: Work, onTurn: (answer: Permit | Shed) => void): Permit | Shed | Ticket
  /**
   * `urls` are the replicas under the request's own policy, and `avoid` is one that has just failed it.
   * For a request of a session, `ranked` has the same replicas in the order in which that session takes them.
   */
  pickReplica(work: Work, urls: readonly string[], avoid: string | undefined, ranked?: readonly string[]): ReplicaCall
}

/** Hears of each upstream's replicas between calls. */
export interface ReplicaJudge {
  setReplicas(upstream: string, urls: readonly string[]): void
  /** `urls` are all that fail their health check. */
  setUnwell(upstream: string, urls: ReadonlySet<string>): void
  isInUse(upstream: string, url: string): boolean
}
