import { join } from 'node:path'
import { Command } from 'commander'
import { InputError } from '../../src/cli/commands/input-error.ts'
import { duration, runCommand, someOf, wholeNumber } from '../harness/command.ts'
import { figure, MACHINE, RESULTS, save } from '../harness/output.ts'
import { isInstalled } from '../harness/processes.ts'
import { compare, MEASURES, type Measure } from './compare.ts'
import { CONTENDERS, type ContenderName } from './contenders.ts'
import { CONNECTIONS } from './driver.ts'
import { type Rig, type RigOptions, setUpRig } from './rig.ts'
import { DIMENSIONS, type Dimension, scaling } from './scaling.ts'
import { sizing } from './sizing.ts'
import { watchStolenTime } from './stolen-time.ts'
import { BASE } from './workload.ts'

const NAMES = Object.keys(CONTENDERS) as ContenderName[]

const program = new Command('npm run bench --')
  .description('Measures what a request costs. It needs redis-server.')
  .addHelpText('after', '\nEach command has its own options: npm run bench -- compare --help')

function addMode(name: string, description: string): Command {
  return program
    .command(name, { isDefault: name === 'compare' })
    .description(description)
    .showHelpAfterError('(add --help for usage)')
    .exitOverride()
    .option('--rounds <count>', 'rounds for each contender', wholeNumber(1, 100), 5)
    .option('--seconds <time>', 'the length of a round', duration(1, 30), 2)
}

function methodOf({ rounds, seconds }: RigOptions, rig?: Rig): string {
  const method = `${MACHINE}. ${rounds === 1 ? 'One round' : `Medians of ${rounds} rounds`} of ${seconds} s`
  if (!rig) return `${method}.`
  const core = rig.pinned.length > 0 ? 'The gateway has one core to itself' : 'No process is pinned to a core'
  return `${method}; ${CONNECTIONS} connections, ${figure(BASE.callers)} callers. ${core}.`
}

async function report(mode: string, method: string, tables: AsyncIterable<string> | Promise<string>[]): Promise<void> {
  const parts = [method]
  const stolenTime = watchStolenTime()
  console.log(method)
  try {
    for await (const table of tables) {
      console.log(`\n${table}\n`)
      parts.push(table)
    }
  } finally {
    // A void run needs this most: a starved gateway sheds.
    const note = stolenTime()
    console.log(note)
    parts.push(note)
  }
  save(join(RESULTS, `bench-${mode}.md`), `${parts.join('\n\n')}\n`)
}

function installed(chosen: ContenderName[] | undefined): ContenderName[] {
  const hasNginx = isInstalled('nginx')
  if (chosen?.includes('nginx') && !hasNginx) throw new InputError('nginx is not installed.')
  if (!chosen && !hasNginx) console.log('nginx is not installed, so it is left out.')
  return chosen ?? NAMES.filter((name): boolean => name !== 'bare' && (name !== 'nginx' || hasNginx))
}

const PROFILE = ['--cpu-prof', "write Spillway's CPU profiles to loadtest/results; it then runs slower"] as const

addMode('compare', 'Spillway beside its peers, as ratios to `fastify` or else the first contender (the default)')
  .option('--contenders <names>', `some of ${NAMES.join(',')} (default: all but bare)`, someOf(NAMES))
  .option('--only <measures>', `some of ${MEASURES.join(',')}`, someOf(MEASURES))
  .option(...PROFILE)
  .action(async (options: RigOptions & { contenders?: ContenderName[]; only?: Measure[] }): Promise<void> => {
    const names = installed(options.contenders)
    if (names.join() === 'bare' && options.only?.join() === 'refuse') {
      throw new InputError('`bare` has no limiter, so it has no refusals to measure.')
    }
    const rig = await setUpRig(options)
    await report('compare', methodOf(options, rig), compare(names, options.only ?? [...MEASURES], rig))
  })

addMode('scaling', "how Spillway's cost grows with endpoints, callers, limits, JWTs and the access log")
  .option('--only <dimensions>', `some of ${DIMENSIONS.join(',')}`, someOf(DIMENSIONS))
  .option('--callers <count>', 'the larger number of callers', wholeNumber(2000, 10_000_000), 1_000_000)
  .option(...PROFILE)
  .action(async (options: RigOptions & { only?: Dimension[]; callers: number }): Promise<void> => {
    const rig = await setUpRig(options)
    await report('scaling', methodOf(options, rig), [scaling(options.only ?? DIMENSIONS, options.callers, rig)])
  })

addMode('sizing', "Redis's bytes a counter and checks a second, and a gateway's requests a second").action(
  (options: RigOptions): Promise<void> => report('sizing', methodOf(options), sizing(options)),
)

await runCommand(program)
