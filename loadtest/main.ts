import { Command, InvalidArgumentError, Option } from 'commander'
import { EXPERIMENTS } from './experiments/catalogue.ts'
import { report, updateDocs } from './experiments/publish.ts'
import { gameDay } from './game-day/game-day.ts'
import { addHeader, addRoute, parseUrl, type Route } from './game-day/options.ts'
import { duration, runCommand, wholeNumber } from './harness/command.ts'
import { addScenariosCommand } from './scenarios/command.ts'

const MAX_RPS = 2000
const MAX_SECONDS = 600
const GAME_DAY = { rps: 50, seconds: 30, timeoutSeconds: 2 }
const GAME_DAY_OPTIONS = ['path', 'header', 'rate', 'timeout'] as const

interface Options {
  readonly duration?: number
  readonly docs?: boolean
  readonly url?: URL
  readonly path?: Route[]
  readonly header?: Record<string, string>
  readonly rate?: number
  readonly timeout?: number
}

function addName(name: string, names: readonly string[] = []): string[] {
  if (name === 'all') return [...EXPERIMENTS.keys()]
  if (EXPERIMENTS.has(name)) return [...names, name]
  throw new InvalidArgumentError(`The experiments are ${[...EXPERIMENTS.keys()].join(', ')}, or all.`)
}

async function run(names: string[], options: Options, command: Command): Promise<void> {
  const { url, path: routes, header: headers, rate: rps = GAME_DAY.rps } = options
  if (url) {
    if (names.length > 0) command.error('error: experiments start their own servers, so give names or --url, not both')
    const seconds = options.duration ?? GAME_DAY.seconds
    const timeoutSeconds = options.timeout ?? GAME_DAY.timeoutSeconds
    return report('game-day', await gameDay({ url, routes, headers, rps, seconds, timeoutSeconds }))
  }
  const stray = GAME_DAY_OPTIONS.find((name): boolean => options[name] !== undefined)
  if (stray) command.error(`error: --${stray} is for a game day, which needs --url; there is no default target`)

  const chosen = names.length > 0 ? names : ['collapse']
  for (const [name, experiment] of EXPERIMENTS) {
    if (!chosen.includes(name)) continue
    console.log(`\n${name}: ${experiment.about}`)
    const findings = await experiment.run(options.duration)
    report(name, findings)
    if (options.docs) updateDocs(name, findings)
  }
}

const listing = [...EXPERIMENTS].map(([name, { about }]): string => `  ${name.padEnd(12)}${about}`)

await runCommand(
  addScenariosCommand(new Command('npm run loadtest --'))
    .description('Runs experiments on servers of its own, or a game day on your gateway. See docs/experiments.md.')
    .argument('[experiments...]', 'their names, or all (default: collapse)', addName)
    .option('--duration <time>', `the length of each timed run, from 4 to ${MAX_SECONDS} s`, duration(4, MAX_SECONDS))
    .addOption(new Option('--docs', 'also refresh the tables and charts in docs/').conflicts(['url', 'duration']))
    .optionsGroup(`Game day (${GAME_DAY.seconds} s by default):`)
    .option('--url <url>', 'a gateway that is yours to load', parseUrl)
    .option('--path <class=path>', "such as bulk=/reports or critical='POST /checkout'; repeatable", addRoute)
    .option('-H, --header <header>', "such as 'x-api-key: KEY'; repeatable", addHeader)
    .option('--rate <rps>', `requests a second, up to ${MAX_RPS} (default: ${GAME_DAY.rps})`, wholeNumber(1, MAX_RPS))
    .option('--timeout <time>', `how long a client waits (default: ${GAME_DAY.timeoutSeconds}s)`, duration(1, 10))
    .addHelpText('after', `\nExperiments:\n${listing.join('\n')}`)
    .action(run),
)
