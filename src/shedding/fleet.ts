import type { Plan, Report } from './plan.ts'

export const EXCHANGE_MS = 100
/** A gateway that has not reported for this long has left the fleet, and one that has heard nothing is on its own. */
export const NEWS_LIFE_MS = 1000

/** What the fleet knows of one upstream, as of one exchange. */
export interface FleetNews {
  /** Whether this gateway is the one that makes the plan. */
  readonly leads: boolean
  readonly plan: Plan | undefined
  readonly peers: readonly Report[]
}

/** One gateway's side of the exchange about one upstream. */
export interface FleetMember {
  readonly report: Report
  readonly plan: Plan
  hear(news: FleetNews): void
}
