import type { ThroughputWindow } from '../measure/throughput-window.ts'
import { LIMIT } from '../tuning.ts'
import type { Capacity } from './capacity.ts'
import type { Pacer } from './pacer.ts'
import type { PriorLatency } from './prior-latency.ts'
import type { Probe } from './probe.ts'

export interface Suspected {
  readonly name: 'suspected'
  readonly limit: number
  /** Whether the pacer raised the suspicion afresh, and not after a stall, a change of routes or a probe. */
  readonly paced?: boolean
}

export interface Probing {
  readonly name: 'probing'
  readonly probe: Probe
  readonly sinceMs: number
  /** What was delivered before the first cut. */
  readonly before: ThroughputWindow
  /** Before the latest cut. After a deeper one, that is the previous cut. */
  readonly inFlightBefore: number
  /** Whether an earlier cut was seen to lower latency. */
  readonly helped: boolean
  /** The share of calls that were answered 503 beyond the usual, if that is what the probe is about. */
  readonly rejected: number
  readonly capacity: Capacity | undefined
  /** For the first cut, if the service may only have turned slow. */
  readonly prior: PriorLatency | undefined
}

export type State =
  | { readonly name: 'open'; readonly pacer: Pacer }
  | Suspected
  | Probing
  | { readonly name: 'limited'; readonly capacity: Capacity }
  | { readonly name: 'stalled'; readonly sinceMs: number; readonly resume: State }

export function limitOf(state: State): number {
  switch (state.name) {
    case 'open':
      return state.pacer.limit
    case 'suspected':
      return state.limit
    case 'probing':
      return state.probe.cut
    case 'limited':
      return state.capacity.limit
    case 'stalled':
      return LIMIT.stalledSlots
  }
}
