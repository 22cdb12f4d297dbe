import { readFileSync } from 'node:fs'
import { figure } from '../harness/output.ts'

/** In proc(5) it is the eighth figure, and those after it are counted in earlier ones. */
const STEAL = 7
export const STARVED_SHARE = 0.02

function readTicks(): { stolen: number; all: number } {
  const [summary = ''] = readFileSync('/proc/stat', 'utf8').split('\n')
  const ticks = (summary.match(/\d+/g) ?? []).slice(0, STEAL + 1).map(Number)
  return { stolen: ticks[STEAL] ?? 0, all: ticks.reduce((sum, count): number => sum + count) }
}

/** Starts to count the CPU time that a virtual machine's host gives to others. Only Linux reports it: elsewhere, NaN. */
export function watchStolenShare(): () => number {
  if (process.platform !== 'linux') return (): number => Number.NaN
  const start = readTicks()
  return (): number => {
    const end = readTicks()
    return (end.stolen - start.stolen) / Math.max(1, end.all - start.all)
  }
}

export function watchStolenTime(): () => string {
  const stolenShare = watchStolenShare()
  return (): string => {
    const share = stolenShare()
    if (Number.isNaN(share)) return 'Time stolen by a host was not measured.'
    const advice = share > STARVED_SHARE ? ' That distorts the figures, so run it again.' : ''
    return `The host stole ${figure(100 * share, 1, '%')} of the CPU time.${advice}`
  }
}
