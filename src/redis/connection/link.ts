/** The fleet's Redis behind a timeout and a circuit breaker, whatever its topology. */
export interface RedisLink {
  /** The start of every key. */
  readonly prefix: string
  /** False while any server is disconnected or its breaker is open. Calls to that server then reject at once. */
  readonly available: boolean
  /** Totals since the start, for metrics. `losses` counts the times that Redis was found emptied. */
  readonly stats: {
    readonly calls: number
    readonly failures: number
    readonly outages: number
    readonly losses: number
  }
  /** Runs `lua/NAME.lua`, at most once. The keys must share a hash tag. After a rejection it may or may not have run. */
  run(script: string, keys: readonly string[], args: readonly (string | number)[]): Promise<unknown>
}

/** What the quota store needs besides. A server that lets one call name any keys has only slot 0. */
export interface QuotaLink extends RedisLink {
  /** Hears the resets that any gateway has announced, some of them twice. */
  onResets?: (resets: readonly string[]) => void
  slotOf(key: string): number
  /** Whether the server that holds this slot is usable, even if another is not. */
  reaches(slot: number): boolean
  /** As `run`, with strings in the reply left as bytes. */
  runBinary(script: string, keys: readonly string[], args: readonly (string | number | Buffer)[]): Promise<unknown>
}
