/** What `replay --json` prints. */
export interface ReplayReport extends Outcomes {
  readonly log: LogSummary
  /** What the log could not exercise, and why. */
  readonly unexercised: readonly Gap[]
  readonly against?: Changes
}

export interface LogSummary {
  readonly requests: number
  /** ISO 8601. */
  readonly from: string
  readonly to: string
  readonly outOfOrder: number
  /** Requests whose time names no zone, and was taken for UTC. */
  readonly withoutZone: number
  readonly unreadable: number
  readonly firstUnreadable: readonly UnreadableLine[]
}

export interface UnreadableLine {
  /** Only when there are several logs. */
  readonly file?: string
  readonly line: number
  readonly reason: string
}

/** Every request is one of `admitted`, `refused` and `malformed`. */
export interface Outcomes {
  readonly admitted: number
  readonly refused: number
  readonly malformed: number
  /** Admitted, but a shadow limit would have refused it. */
  readonly shadowRefused: number
  /** Admitted, but held by a leaky bucket. */
  readonly delayed: number
  /** Requests that match no endpoint. */
  readonly unmatched: number
  readonly limits: readonly LimitOutcome[]
  readonly callers: Ranking
}

export interface LimitOutcome {
  readonly name: string
  readonly line: number | null
  readonly shadow: boolean
  /** The requests that it applied to. */
  requests: number
  /** A request that trips two limits counts for both. */
  refused: number
}

export interface Ranking {
  /** How many callers were counted. */
  readonly count: number
  /** False once there were too many callers to remember, when `count` is a lower bound. */
  readonly exact: boolean
  readonly top: readonly RankedCaller[]
}

export interface RankedCaller {
  readonly caller: string
  readonly tier: string
  readonly refused: number
  readonly shadowRefused: number
  /** False when its counts are lower bounds. */
  readonly exact: boolean
  readonly limits: readonly string[]
}

export interface Gap {
  readonly rule: string
  readonly line: number | null
  readonly reason: string
}

export interface Changes {
  /** Under the older policy. */
  readonly before: Pick<Outcomes, 'refused' | 'shadowRefused' | 'limits'>
  readonly newlyRefused: { readonly requests: number; readonly callers: Ranking }
  readonly noLongerRefused: { readonly requests: number; readonly callers: Ranking }
  readonly reclassified: readonly Reclassified[]
}

/** Requests whose class or cost changes, such as from `interactive, cost 1` to `bulk, cost 50`. */
export interface Reclassified {
  readonly endpoint: string
  readonly before: string
  readonly after: string
  requests: number
}
