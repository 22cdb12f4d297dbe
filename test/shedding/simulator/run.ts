// For tuning. `npm run simulate -- SEEDS [FIRST]` plays every declared scenario on that many seeds and sweeps ten
// times as many generated ones. `npm run simulate -- trace NAME|NUMBER [SEED]` prints the limit as it moves.
import { shortfalls } from './checks.ts'
import * as declared from './scenarios.ts'
import { simulate } from './simulate.ts'
import { generate } from './sweep.ts'

const scenarios = Object.values(declared).flatMap((group) => Object.entries(group))
const [first = '10', second, third] = process.argv.slice(2)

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

function survey(seeds: number, firstSeed: number) {
  for (const [name, scenario] of scenarios) {
    const short = Array.from({ length: seeds }, (_, index) => firstSeed + index).flatMap((seed) => {
      const lines = shortfalls(scenario.checks, simulate(scenario, seed))
      return lines.length > 0 ? `    seed ${seed}: ${lines.join('; ')}` : []
    })
    if (short.length > 0) console.log(`${name}: short on ${short.length} of ${seeds}\n${short.slice(0, 3).join('\n')}`)
  }
  let held = 0
  for (let seed = firstSeed; seed < firstSeed + 10 * seeds; seed++) {
    const scenario = generate(seed)
    const lines = shortfalls(scenario.checks, simulate(scenario, seed))
    if (lines.length > 0) console.log(`${seed} ${scenario.name}: ${lines.join('; ')}`)
    else held++
  }
  console.log(`${held} of ${10 * seeds} generated scenarios hold`)
}

if (first !== 'trace') survey(Number(first), Number(second ?? 1))
else if (/^\d+$/.test(second)) trace(generate(Number(second)), Number(second))
else trace(scenarios.find(([name]) => name.includes(second))[1], Number(third ?? 1))
