// The JSON that the dashboard polls. It is open like /metrics, so it holds no caller, route or text of a policy error.

import type { FleetReport, Incident, UpstreamReport } from '../../telemetry/reports.ts'
import type { DemoFacts, DemoSettings } from './demo-controls.ts'
import type { Fate } from './fates.ts'

/** Requests by their fate, and how many of them shadow mode would have shed. Zeros are left out. */
export type Counts = Partial<Record<Fate | 'shadowShed', number>>

export interface ClassSample {
  readonly counts: Counts
  /** Null when nothing was answered. */
  readonly p99Ms: number | null
}

export interface UpstreamSample {
  /** By rank. */
  readonly classes: readonly ClassSample[]
  /** This gateway's share. Null until a limit is found. */
  readonly limit: number | null
  readonly inFlight: number
  readonly queued: number
}

/** One upstream over about a second. */
export interface Sample extends UpstreamSample {
  /** Its end. */
  readonly unixMs: number
  readonly seconds: number
  /** Of all upstreams, for the limits that had any. A shadow limit's name ends in ` (shadow)`. */
  readonly refusalsByLimit: readonly (readonly [limit: string, count: number])[]
}

/** One incident as all the gateways that report it see it. Its text is that of the first, which is the worst off. */
export type FleetIncident = Omit<Incident, 'sinceUnixMs'> & {
  /** Unknown when it is inferred from the list of gateways. */
  readonly sinceUnixMs?: number | undefined
  /** Their ids. Empty for one of the fleet as a whole. */
  readonly gateways: readonly string[]
}

/** Something that happened on this gateway, and is no fault in itself. */
export interface Milestone {
  readonly unixMs: number
  readonly text: string
}

export interface DashboardState {
  readonly unixMs: number
  readonly priorities: readonly string[]
  /** Those that last, the worst first, and then those that have ended. */
  readonly incidents: readonly FleetIncident[]
  readonly milestones: readonly Milestone[]
  /** Without routes. */
  readonly upstreams: readonly UpstreamReport[]
  /** Whether any of them has had a request in the last few seconds. */
  readonly hasTraffic: boolean
  /** The one that `samples` are of. */
  readonly upstream: string
  readonly samples: readonly Sample[]
  readonly redis: 'none' | 'available' | 'fallback'
  readonly fleet: FleetReport
  readonly apiEnabled: boolean
  readonly demo: (DemoFacts & { readonly settings: DemoSettings }) | null
}
