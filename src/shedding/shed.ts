import type { Shed } from './work.ts'

const CRITICAL_WAIT_MS = 500
const MAX_WAIT_MS = 60_000

/** `depth` is offered ÷ admitted load. The wait grows with it, and doubles with each class down. */
export function shed(cause: Shed['cause'], rank: number, depth: number): Shed {
  const maxDepth = MAX_WAIT_MS / (CRITICAL_WAIT_MS * 2 ** 3)
  return { kind: 'shed', cause, waitMs: CRITICAL_WAIT_MS * 2 ** rank * Math.min(maxDepth, Math.max(1, depth)) }
}
