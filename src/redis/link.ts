/** The fleet's Redis behind a timeout and a circuit breaker, whatever its topology. */
export interface RedisLink {
  /** The start of every key. */
  readonly prefix: string
  /** False while disconnected or while the breaker is open. Calls then reject at once. */
  readonly available: boolean
  /** Totals since the start, for metrics. */
  readonly stats: { readonly calls: number; readonly failures: number; readonly outages: number }
  /** Runs `lua/NAME.lua`, at most once. The keys must share a hash tag. After a rejection it may or may not have run. */
  run(script: string, keys: readonly string[], args: readonly (string | number)[]): Promise<unknown>
}
