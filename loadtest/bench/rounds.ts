import { figure, Progress } from '../harness/output.ts'
import { median } from '../harness/statistics.ts'
import type { Round } from './driver.ts'

export const WARM_UP_SECONDS = 4

/** Each entrant's results, a round at a time. The order turns each round, so that drift favours nobody. */
export async function alternate<Entrant, Result>(
  label: string,
  entrants: readonly Entrant[],
  rounds: number,
  run: (entrant: Entrant, round: number) => Promise<Result>,
): Promise<Result[][]> {
  const results = entrants.map((): Result[] => [])
  const progress = new Progress(label.padEnd(16))
  for (let round = 0; round < rounds; round++) {
    for (let turn = 0; turn < entrants.length; turn++) {
      const index = (round + turn) % entrants.length
      results[index]?.push(await run(entrants[index] as Entrant, round))
      progress.show((round + (turn + 1) / entrants.length) / rounds, `round ${round + 1} of ${rounds}`)
    }
  }
  progress.end()
  return results
}

export function medianOf<Field extends string>(rounds: readonly Record<Field, number>[], field: Field): number {
  return median(rounds.map((round): number => round[field]))
}

/** Round by round, because results that are close in time share whatever else the machine was doing. */
export function ratios<Result>(ours: Result[], theirs: Result[], read: (result: Result) => number): number[] {
  return ours.map((result, round): number => read(result) / read(theirs[round] as Result))
}

export function withRange(values: readonly number[]): string {
  const range = `${figure(Math.min(...values), 2)}–${figure(Math.max(...values), 2)}`
  return `${figure(median(values), 2, '×')} (${range})`
}

export const totalUs = (round: Round): number => round.gatewayUs + round.redisUs
