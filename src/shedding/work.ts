import type { Priority } from '../policy/priority.ts'

/** What shedding needs to know of a request. */
export interface Work {
  readonly priority: Priority
  readonly caller: { readonly id: string }
  readonly endpoint: { readonly name: string; readonly cost: number }
  readonly upstream: { readonly name: string }
}

/** How a request that held a slot ended. */
export type Outcome =
  /** The upstream did the work: a status below 400. */
  | 'served'
  /** It turned the request down on its merits: a 4xx. */
  | 'declined'
  /** It said that it is unavailable: a 503. */
  | 'rejected'
  /** Any other 5xx, or a connection that broke or never opened. */
  | 'failed'
  /** Our deadline passed first. */
  | 'timeout'
  /** The client left first. The upstream is probably still working. */
  | 'abandoned'
  /** Its duration says nothing of the upstream: it was never sent, or it ran at the client's pace. */
  | 'unmeasured'

export interface Permit {
  readonly kind: 'permit'
  /** Set in shadow mode when the request would have been shed. */
  readonly wouldShed: Shed | undefined
  /** Only the first call counts. */
  release(outcome: Outcome): void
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
  /** For the whole fleet. Infinity while there is no evidence of a limit. */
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

/** Decides which requests reach each upstream. */
export interface Admitter {
  /** Refuses work that has no hope of a slot, before anything is spent on it. Call it once a request. */
  screen(work: Work): Shed | undefined
  /** Takes a slot or refuses. With a ticket, the answer comes later through `onTurn`, exactly once. */
  acquire(work: Work, onTurn: (answer: Permit | Shed) => void): Permit | Shed | Ticket
  loads(): UpstreamLoad[]
}
