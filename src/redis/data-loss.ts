import { randomUUID } from 'node:crypto'
import { type Clock, every, type Timer } from '../clock.ts'

const CHECK_EVERY_MS = 1000
const WITNESS_LIFETIME_MS = 3_600_000

/**
 * A flush, or a restart with nothing on disk, fails no call and yet refills every quota. This notices it by a key
 * that the fleet keeps alive. `readWitness` runs lua/witness.lua with the arguments given.
 */
export function watchForDataLoss(
  clock: Clock,
  readWitness: (args: readonly (string | number)[]) => Promise<unknown>,
  lost: () => void,
): Timer & { check(): void } {
  let last: { readonly value: unknown; readonly atMs: number } | undefined
  const check = (): void => {
    const atMs = clock.nowMs()
    readWitness([randomUUID(), WITNESS_LIFETIME_MS]).then(
      (value): void => {
        if (last && value !== last.value && clock.nowMs() - last.atMs < WITNESS_LIFETIME_MS) lost()
        last = { value, atMs }
      },
      // An outage is the breaker's to report.
      (): void => {},
    )
  }
  return { ...every(clock, CHECK_EVERY_MS, check), check }
}
