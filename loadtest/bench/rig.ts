import { execFileSync } from 'node:child_process'
import { readFileSync } from 'node:fs'
import { join } from 'node:path'
import { RESULTS } from '../harness/output.ts'
import { isInstalled, startScript } from '../harness/processes.ts'

/** What all contenders of one run share. */
export interface Rig {
  readonly upstream: string
  /** Put before a command, it runs that on the gateways' own core. Empty where that cannot be done. */
  readonly pinned: readonly string[]
  readonly rounds: number
  readonly seconds: number
  /** The flags for Spillway's Node, given a name for the profile that it may write. */
  nodeFlags(name: string): string[]
}

export interface RigOptions {
  readonly rounds: number
  readonly seconds: number
  readonly cpuProf?: boolean
}

function allowedCores(): number[] {
  const [, list = ''] = /Cpus_allowed_list:\s*(\S+)/.exec(readFileSync('/proc/self/status', 'utf8')) ?? []
  return list.split(',').flatMap((range): number[] => {
    const [first = 0, last = first] = range.split('-').map(Number)
    return Array.from({ length: last - first + 1 }, (_, index): number => first + index)
  })
}

/** Moves this process, and so whatever it starts, off one core, which is left to the gateways. */
function reserveCore(): string[] {
  const cores = isInstalled('taskset') ? allowedCores() : []
  if (cores.length < 2) return []
  const reserved = String(cores.pop())
  execFileSync('taskset', ['--all-tasks', '--cpu-list', '--pid', cores.join(), String(process.pid)])
  return ['taskset', '--cpu-list', reserved]
}

export async function setUpRig({ rounds, seconds, cpuProf }: RigOptions): Promise<Rig> {
  const pinned = reserveCore()
  const { announced: upstream } = await startScript('loadtest/bench/upstream.ts')
  function nodeFlags(name: string): string[] {
    if (!cpuProf) return []
    const file = `${name.replace(/\W+/g, '-')}.cpuprofile`
    console.log(`The profile of ${name} goes to ${join(RESULTS, file)}`)
    return ['--cpu-prof', `--cpu-prof-dir=${RESULTS}`, `--cpu-prof-name=${file}`]
  }
  return { upstream, pinned, rounds, seconds, nodeFlags }
}
