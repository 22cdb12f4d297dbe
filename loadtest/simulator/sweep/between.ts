import type { Random } from '../../../src/clock.ts'

export type Between = (low: number, high: number) => number

/** Draws evenly on a logarithmic scale, so that small services are as common as large ones. */
export function logUniform(random: Random): Between {
  return (low, high): number => low * (high / low) ** random()
}
