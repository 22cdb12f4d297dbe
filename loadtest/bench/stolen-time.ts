import { readFileSync } from 'node:fs'
import { figure } from '../harness/output.ts'

/** In proc(5) it is the eighth figure, and those after it are counted in earlier ones. */
const STEAL = 7
const STARVED_SHARE = 0.02

function readTicks(): { stolen: number; all: number } {
  const [summary = ''] = readFileSync('/proc/stat', 'utf8').split('\n')
  const ticks = (summary.match(/\d+/g) ?? []).slice(0, STEAL + 1).map(Number)
  return { stolen: ticks[STEAL] ?? 0, all: ticks.reduce((sum, count): number => sum + count) }
}

/** Starts to count the CPU time that a virtual machine's host gives to others, which only Linux reports. */
export function watchStolenTime(): () => string {
  if (process.platform !== 'linux') return (): string => 'Time stolen by a host was not measured.'
  const start = readTicks()
  return (): string => {
    const end = readTicks()
    const share = (end.stolen - start.stolen) / Math.max(1, end.all - start.all)
    const advice = share > STARVED_SHARE ? ' That distorts the figures, so run it again.' : ''
    return `The host stole ${figure(100 * share, 1, '%')} of the CPU time.${advice}`
  }
}
