export interface DemoSettings {
  /** Requests a second from the demo's own load generator. */
  readonly loadRps: number
  /** The sample service's worker count. */
  readonly workers: number
  /** Whether one of its two replicas answers only 500. */
  readonly breaksReplica: boolean
  /** Whether the generator also sends more searches than the search index can take. */
  readonly floodsSearch: boolean
}

export interface DemoFacts {
  readonly max: Pick<DemoSettings, 'loadRps' | 'workers'>
  /** What the sample service can answer a second with one worker, under the generator's mix. */
  readonly rpsPerWorker: number
}

/** What the dashboard may turn, in `spillway demo` only. */
export interface DemoControls extends DemoFacts {
  /** Made for this run and printed in the dashboard's link. It opens /api/ as the admin token does. */
  readonly token: string
  settings(): DemoSettings
  apply(settings: DemoSettings): void
}
