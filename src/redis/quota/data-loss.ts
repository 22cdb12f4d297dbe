import { randomUUID } from 'node:crypto'
import { type Clock, every, type Timer } from '../../clock.ts'

const CHECK_EVERY_MS = 1000
/** Some hosts charge for each command. The witness keeps its evidence, so a rare check finds a loss late but surely. */
export const IDLE_CHECK_EVERY_MS = 15_000
const WITNESS_LIFETIME_MS = 3_600_000

export const witnessKey = (prefix: string): string => `${prefix}:q1:{witness}`
export const resetsKey = (prefix: string): string => `${witnessKey(prefix)}:resets`

export interface LossWatch extends Timer {
  check(): void
  /** Quotas are in use, so a loss matters now. */
  checkSoon(): void
}

/**
 * A flush, or a restart with nothing on disk, fails no call and yet drops every counter. This notices it by a key
 * that the fleet keeps alive. `readWitness` runs lua/witness.lua with the arguments given. The same call brings the
 * resets that other gateways have announced.
 */
export function watchForDataLoss(
  clock: Clock,
  readWitness: (args: readonly (string | number)[]) => Promise<unknown>,
  lost: () => void,
  heard: (resets: readonly string[]) => void,
): LossWatch {
  let last: { readonly value: unknown; readonly atMs: number } | undefined
  let dueMs = 0
  let heardUntilMs = 0
  const check = (): void => {
    const atMs = clock.nowMs()
    dueMs = atMs + IDLE_CHECK_EVERY_MS
    readWitness([randomUUID(), WITNESS_LIFETIME_MS, heardUntilMs]).then(
      (reply): void => {
        const [value, redisMs, resets] = reply as [string, number, string[]]
        heardUntilMs = redisMs
        if (resets.length > 0) heard(resets)
        if (last && value !== last.value && clock.nowMs() - last.atMs < WITNESS_LIFETIME_MS) lost()
        last = { value, atMs }
      },
      // An outage is the breaker's to report, and the likeliest time for a loss.
      checkSoon,
    )
  }
  const checkSoon = (): void => {
    dueMs = 0
  }
  const timer = every(clock, CHECK_EVERY_MS, (): void => {
    if (clock.nowMs() >= dueMs) check()
  })
  return { ...timer, check, checkSoon }
}
