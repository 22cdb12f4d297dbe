import { Command } from 'commander'
import { InputError } from '../../src/cli/commands/input-error.ts'
import { runCommand, wholeNumber } from '../harness/command.ts'
import { times } from '../harness/statistics.ts'
import { type Checked, shortfalls } from './checks.ts'
import { SCENARIOS } from './scenarios/catalogue.ts'
import { simulate } from './simulate.ts'
import { generateBusy } from './sweep/busy.ts'
import { generate } from './sweep/generate.ts'
import { generateHealthy } from './sweep/healthy.ts'
import { generateNeighbours } from './sweep/neighbours.ts'
import { generateOverload } from './sweep/overloads.ts'
import { harmTable, overloadTable, type Table } from './tables.ts'

const SHOWN_SEEDS = 3
const number = wholeNumber(1, 1_000_000)

interface Options {
  readonly healthy?: boolean
  readonly busy?: boolean
  readonly neighbours?: boolean
  readonly overloads?: boolean
}

const GENERATORS = [
  ['healthy', 'generated services with room for every call, beside no gateway', generateHealthy, harmTable],
  ['busy', 'generated services that are nearly full and keep up, beside no gateway', generateBusy, harmTable],
  ['neighbours', 'generated paths with room beside a full dependency, and no gateway', generateNeighbours, harmTable],
  ['overloads', 'generated overloads that are hard to recognise, beside no gateway', generateOverload, overloadTable],
] as const

function named(part: string): [string, Checked][] {
  const found = [...SCENARIOS].filter(([name]): boolean => name.includes(part))
  if (found.length === 0) throw new InputError(`No scenario's name has "${part}": ${[...SCENARIOS.keys()].join(', ')}`)
  return found
}

function declared(count: number, first: number, part: string): void {
  const chosen = named(part)
  const held = chosen.filter(([name, scenario]): boolean => {
    const short = times(count, (index): number => first + index).flatMap((seed): string[] => {
      const lines = shortfalls(scenario.checks, simulate(scenario, seed))
      return lines.length > 0 ? [`    seed ${seed}: ${lines.join('; ')}`] : []
    })
    if (short.length > 0)
      console.log(`${name}: short on ${short.length} seeds\n${short.slice(0, SHOWN_SEEDS).join('\n')}`)
    return short.length === 0
  })
  console.log(`${held.length} of ${chosen.length} declared scenarios hold on every seed`)
}

function sweep(count: number, first: number, part: string): void {
  let played = 0
  let held = 0
  for (let seed = first; seed < first + count; seed++) {
    const scenario = generate(seed)
    if (!scenario.about.includes(part)) continue
    const lines = shortfalls(scenario.checks, simulate(scenario, seed))
    played++
    if (lines.length === 0) held++
    else console.log(`${seed} ${scenario.about}\n    ${lines.join('; ')}`)
  }
  console.log(`${held} of ${played} generated scenarios hold`)
}

function tabulate(
  generator: (seed: number) => Checked,
  table: Table,
  count: number,
  first: number,
  part: string,
): void {
  const scenarios = times(count, (index): number => first + index)
    .map((seed): Checked & { seed: number } => ({ ...generator(seed), seed }))
    .filter(({ about }): boolean => about.includes(part))
  console.table(table(scenarios))
}

function trace(subject: string, chosenSeed: number | undefined, options: Options): void {
  const generator = GENERATORS.find(([name]): boolean => options[name] === true)?.[2] ?? generate
  const isGenerated = /^\d+$/.test(subject)
  const seed = chosenSeed ?? (isGenerated ? Number(subject) : 1)
  const scenario = isGenerated ? generator(Number(subject)) : (SCENARIOS.get(subject) ?? named(subject)[0]?.[1])
  if (!scenario) return
  console.log(scenario.about)
  let last = ''
  const run = simulate(scenario, seed, ({ service, fleet }, second): void => {
    const state = fleet.describe()
    if (state === last) return
    last = state
    const present = service.replicas.map((replica): number => replica.present).join('+')
    const behind = [...service.dependencies].map(([name, pool]): string => `, ${name} ${pool.present}`).join('')
    console.log(`${second.toFixed(1)}s ${state}  (service ${present}${behind})`)
  })
  for (const check of scenario.checks) {
    const [missed] = shortfalls([check], run)
    console.log(missed ? `✗ ${missed}` : `✓ ${check.name}: ${check.measure(run).toFixed(2)}`)
  }
}

const program = new Command('npm run simulate --')
  .description('Plays scenarios through the shedding code in virtual time. See docs/scenarios.md.')
  .exitOverride()

function seededCommand(name: string, about: string, filter: string): Command {
  return program
    .command(name)
    .description(about)
    .argument('[count]', 'how many seeds', number, 10)
    .argument('[first]', 'the first seed', number, 1)
    .argument('[text]', `only scenarios whose ${filter} contains this`, '')
}

seededCommand('declared', 'the declared scenarios, each on several seeds', 'name').action(declared)
seededCommand('sweep', 'generated scenarios, one for each seed', 'description').action(sweep)
for (const [name, about, generator, table] of GENERATORS)
  seededCommand(name, about, 'description').action(tabulate.bind(undefined, generator, table))
program
  .command('trace')
  .description("one scenario, with each change in the gateways' state")
  .argument('<name>', "a declared scenario's name, or a generated one's seed")
  .argument('[seed]', 'the seed to play it on', number)
  .option('--healthy', 'take a generated scenario from the healthy ones')
  .option('--busy', 'take it from those of the busy command')
  .option('--neighbours', 'take it from those of the neighbours command')
  .option('--overloads', 'take it from those of the overloads command')
  .action(trace)

await runCommand(program)
