import { setImmediate as nextTurn, setTimeout as sleep } from 'node:timers/promises'
import type { Random } from '../../src/clock.ts'

export interface Phase {
  readonly seconds: number
  readonly rps: number
}

/** The times, in ms, at which independent clients arrive: a Poisson process. */
export function* arrivals(phases: readonly Phase[], random: Random): Generator<number> {
  let startMs = 0
  for (const { seconds, rps } of phases) {
    const endMs = startMs + seconds * 1000
    const gapMs = (): number => (-Math.log(1 - random()) * 1000) / rps
    for (let atMs = startMs + gapMs(); atMs < endMs; atMs += gapMs()) yield atMs
    startMs = endMs
  }
}

/** Draws an item with a chance in proportion to its weight. */
export function pick<Item extends { readonly weight: number }>(items: readonly Item[], random: Random): Item {
  let left = random() * items.reduce((total, { weight }): number => total + weight, 0)
  for (const item of items) {
    left -= item.weight
    if (left < 0) return item
  }
  return items.at(-1) as Item
}

/** A stalled generator skips what is later than this, so that it never sends its backlog as one flood. */
const MAX_LATE_MS = 250

/**
 * Starts `send` at each time, however slowly earlier calls end: the load is open-loop.
 * Resolves, once every call has ended, to how many this process was too late to start.
 */
export async function pace(timesMs: Iterable<number>, send: () => Promise<void>): Promise<number> {
  const startMs = performance.now()
  const open = new Set<Promise<unknown>>()
  let skipped = 0
  for (const atMs of timesMs) {
    const earlyMs = startMs + atMs - performance.now()
    // Even when late it yields, or answers would wait unread behind the sending.
    await (earlyMs > 0 ? sleep(earlyMs) : nextTurn())
    if (performance.now() - startMs - atMs > MAX_LATE_MS) skipped++
    else {
      const call: Promise<unknown> = send().then((): boolean => open.delete(call))
      open.add(call)
    }
  }
  await Promise.all(open)
  return skipped
}
