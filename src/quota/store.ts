import type { Rule } from '../policy/model.ts'

/** One limit's claim on one request. */
export interface Charge {
  readonly rule: Rule
  /** The caller, network or organisation that it belongs to. Their counters share a Cluster slot and reset together. */
  readonly owner: string | undefined
  /**
   * The rest of what `per` names, unambiguously joined; empty for a plain per-caller limit.
   * Clients choose it: it may be long or secret, so it is never stored or shown as it is.
   */
  readonly subject: string
  /** Zero or more, and perhaps fractional. */
  readonly cost: number
}

/** Where one counter stands after a decision. */
export interface Balance {
  /** What can be spent now. For a rule with no rate, the requests that may still start. */
  readonly remaining: number
  readonly fullInMs: number
  /** Why this charge did not fit. A shadow rule reports it without refusing. */
  readonly exceeded: 'rate' | 'concurrent' | undefined
  /** Until the same charge would fit, rounded up. Zero when it did. */
  readonly waitMs: number
  /** It did not fit only because a limit on failures has charged requests that may yet succeed. */
  readonly awaitsAnswers?: true | undefined
  /** Another limit refused without asking Redis, so this is only the last that the gateway heard. */
  readonly isStale?: true | undefined
}

/** `balances` are in the order of the charges. One is undefined where the store knows nothing of that counter. */
export type Verdict = Granted | Exceeded | Unavailable

export interface Granted {
  readonly kind: 'granted'
  readonly balances: readonly (Balance | undefined)[]
  /** How long a leaky bucket wants the request held. */
  readonly delayMs: number
  /** Settles the limits on failures as soon as the status is known, however long the response then lasts. */
  answered(status: number): void
  /**
   * Ends the request: frees its concurrency leases and moves each charge to its final cost, into debt if need be.
   * With no argument the charges stand. Only the first call of `settle` or `refund` counts.
   */
  settle(finalCosts?: readonly number[]): void
  /** Ends a request that was never forwarded, so that it costs nothing. */
  refund(): void
}

/** Nothing was charged. */
export interface Exceeded {
  readonly kind: 'exceeded'
  readonly balances: readonly (Balance | undefined)[]
}

/** Redis is away and these rules say `onStoreFailure: deny`. Nothing was charged. */
export interface Unavailable {
  readonly kind: 'unavailable'
  readonly rules: readonly Rule[]
}

/** A live counter, as the operator sees it. */
export interface Counter {
  readonly limit: string
  /** A digest that tells apart the counters of a limit with further `per` parts. */
  readonly subject: string | undefined
  readonly capacity: number
  readonly remaining: number
  readonly fullInMs: number
  readonly inFlight: number | undefined
}

/** The counter that a charge of this limit, owner and subject would use. */
export interface CounterName extends Pick<Charge, 'owner' | 'subject'> {
  readonly limit: string
}

/** Counters by name. An owner stands for every counter that it owns. */
export type Selection = string | readonly (string | CounterName)[]

export interface QuotaStore {
  /** Charges all or none. It never throws or rejects, and returns a promise only when it must ask Redis. */
  charge(charges: readonly Charge[]): Verdict | Promise<Verdict>
  /** Those of these counters that are not full. Rejects when Redis is away. */
  inspect(selection: Selection): Promise<Counter[]>
  /** Refills these counters, on every gateway within a second. Rejects when Redis is away. */
  reset(selection: Selection): Promise<void>
  /** Sends what is still pending and stops the timers. */
  close(): Promise<void>
}
