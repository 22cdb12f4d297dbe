import type { Random } from '../clock.ts'
import { sum } from './average.ts'
import type { Slots } from './queue/slots.ts'
import { shed } from './shed.ts'
import type { Shed } from './work.ts'

/** Estimates whether a request would be shed while everything is let through: what exceeds throughput would be. */
export function wouldShed(slots: Slots, rank: number, maxShare: number, random: Random): Shed | undefined {
  const { state, capacityPerMs } = slots.grant
  const offered = slots.classes.map(({ arrived }): number => arrived.perMs)
  const offeredPerMs = sum(offered, Number)
  const fitsPerMs = Math.min(state === 'open' ? Infinity : capacityPerMs, offeredPerMs * maxShare)
  const leftPerMs = fitsPerMs - sum(offered.slice(0, rank), Number)
  const refused = fitsPerMs < offeredPerMs && random() * (offered[rank] ?? 0) > leftPerMs
  return refused ? shed('upstream', rank, offeredPerMs / fitsPerMs) : undefined
}
