import { shortfalls } from './checks.ts'
import * as declared from './scenarios.ts'
import { simulate } from './simulate.ts'
import { generate } from './sweep.ts'

const scenarios = Object.values(declared).flatMap((group) => Object.entries(group))
const [mode, subject, seed = '1', only = ''] = process.argv.slice(2)

const USAGE = `npm run simulate -- declared COUNT [FIRST [NAME]]  the declared scenarios on COUNT seeds
npm run simulate -- sweep COUNT [FIRST]            COUNT generated scenarios
npm run simulate -- trace NAME [SEED]              the limit as it moves; a generated scenario goes by its number`

function trace(scenario, seed: number) {
  let last = ''
  const requests = simulate(scenario, seed, ({ service, fleet }, second) => {
    const lanes = fleet.gateways.filter(Boolean).flatMap((gateway) => [...gateway.shared.values()])
    const sum = (field) => lanes.reduce((total, lane) => total + lane.report.reading[field], 0).toFixed(1)
    const { phase, lesson, limit } = lanes[0].plan
    const state = `${phase} ${lesson} ${Math.round(5 * Math.log(limit))} ${Math.floor((30 * second) / scenario.seconds)}`
    const figures = ['inFlight', 'useful', 'young', 'stuck'].map((field) => `${field} ${sum(field)}`).join('  ')
    if (state !== last)
      console.log(
        `${second.toFixed(1)}s ${phase} ${lesson} ${limit.toFixed(1)}  ${figures}  upstream ${service.present}`,
      )
    last = state
  })
  for (const { name, measure } of scenario.checks) console.log(`${name}: ${measure(requests)}`)
}

function survey(seeds: number[]) {
  for (const [name, scenario] of scenarios.filter(([name]) => name.includes(only))) {
    const short = seeds.flatMap((seed) => {
      const lines = shortfalls(scenario.checks, simulate(scenario, seed))
      return lines.length > 0 ? `    seed ${seed}: ${lines.join('; ')}` : []
    })
    if (short.length > 0) console.log(`${name}: short on ${short.length} seeds\n${short.slice(0, 3).join('\n')}`)
  }
}

function sweep(seeds: number[]) {
  const held = seeds.filter((seed) => {
    const scenario = generate(seed)
    const lines = shortfalls(scenario.checks, simulate(scenario, seed))
    if (lines.length > 0) console.log(`${seed} ${scenario.name}: ${lines.join('; ')}`)
    return lines.length === 0
  })
  console.log(`${held.length} of ${seeds.length} generated scenarios hold`)
}

const seeds = () => Array.from({ length: Number(subject ?? 10) }, (_, index) => Number(seed) + index)
if (mode === 'declared') survey(seeds())
else if (mode === 'sweep') sweep(seeds())
else if (mode !== 'trace') console.log(USAGE)
else if (/^\d+$/.test(subject)) trace(generate(Number(subject)), Number(subject))
else trace(scenarios.find(([name]) => name.includes(subject))[1], Number(seed))
