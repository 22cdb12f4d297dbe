/** What the leader sees on its own gateway, beside the reports. */
export interface Conditions {
  /** The latency of the slower replicas, if they are clearly slower than the rest. */
  readonly slowReplicasMs: (bottleneckId: number) => number | undefined
  /** How long a turn of its event loop has lately taken under load. */
  readonly turnMs: number
}

/** One step of the leader's time. */
export interface Tick extends Conditions {
  readonly nowMs: number
  readonly elapsedMs: number
  /** The oldest grant that any gateway still follows. */
  readonly heardMs: number
  readonly gateways: number
  /** Whether no queue is known or suspected anywhere, into which a baseline could drift. */
  readonly calm: boolean
  /** The highest class that is late in any bottleneck with no queue found yet. Infinity if there is none. */
  readonly lateRank: number
  /** The baseline of the typical call in flight, in all bottlenecks together. */
  readonly unloadedMs: number
  /** `shadow` holds nothing back. `partitioned` shares the upstream with gateways that it cannot reach. */
  readonly mode: 'enforcing' | 'shadow' | 'partitioned'
}
