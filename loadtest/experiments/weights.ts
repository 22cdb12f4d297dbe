import { MemoryStore } from '../../src/quota/memory-store.ts'
import { VirtualClock } from '../../src/virtual-clock.ts'
import { seededRandom } from '../../test/support/random.ts'
import type { Panel } from '../charts/chart.ts'
import { curves, type Series } from '../charts/panels.ts'
import { figure, table } from '../harness/output.ts'
import { times } from '../harness/statistics.ts'
import { classifyUnder, compile } from '../harness/stores.ts'
import type { Experiment, Findings } from './experiment.ts'

const BUDGET = 600
const SEARCH_COST = 20
const CALLERS = 500
const SEARCH_PERCENTS = times(11, (step): number => step * 10)
const TABLED_PERCENTS = [0, 20, 100]
const VARIANTS = [
  { name: 'weighted', colour: 'good', limit: {} },
  { name: 'flat', colour: 'bad', limit: { cost: 1 } },
] as const

type Admitted = Record<'searchPercent' | 'calls' | 'work', number>

/** What the mean caller gets through before its first refusal. No time passes, so nothing refills. */
function admitted(limit: object, searchPercent: number): Admitted {
  const endpoints = [{ match: 'GET /search', cost: SEARCH_COST }]
  const classify = classifyUnder(compile({ endpoints, limits: { budget: { rate: `${BUDGET}/min`, ...limit } } }))
  const store = new MemoryStore(new VirtualClock())
  const random = seededRandom(1)
  let calls = 0
  let work = 0
  for (let caller = 0; caller < CALLERS; caller++) {
    const [search, other] = [classify(`caller-${caller}`, '/search'), classify(`caller-${caller}`, '/')]
    for (;;) {
      const request = random() * 100 < searchPercent ? search : other
      if (store.charge(request.charges).kind !== 'granted') break
      calls++
      work += request.endpoint.cost
    }
  }
  return { searchPercent, calls: calls / CALLERS, work: work / CALLERS }
}

export const weights: Experiment = {
  about: 'a budget that weighs each call by its cost, against one that counts calls',

  run(): Findings {
    const results = VARIANTS.map((variant) => ({
      ...variant,
      byMix: SEARCH_PERCENTS.map((searches): Admitted => admitted(variant.limit, searches)),
    }))
    const rows = TABLED_PERCENTS.flatMap((searches) =>
      results.map(({ name, byMix }, index): string[] => {
        const { calls, work } = byMix[SEARCH_PERCENTS.indexOf(searches)] as Admitted
        return [index === 0 ? `${searches}%` : '', name, figure(calls), figure(work), figure(work / BUDGET, 1, '×')]
      }),
    )
    const panel = (title: string, yLabel: string, field: keyof Admitted): Panel => {
      const series = results.map(({ name, colour, byMix }): Series => {
        return { name, colour, style: 'line', points: byMix.map((each) => [each.searchPercent, each[field]]) }
      })
      return curves({ title, xLabel: '% of calls that are searches', yLabel, series })
    }
    return {
      table: table(['Searches', 'Limit', 'Calls admitted', 'Work in tokens', 'Of the budget'], rows, 2),
      chart: {
        title: `What a budget of ${BUDGET} lets through`,
        subtitle: `A search is ${SEARCH_COST} times the work of another call. A flat limit counts both as one.`,
        panels: [panel('Calls admitted', 'calls', 'calls'), panel('Work admitted', 'tokens', 'work')],
      },
    }
  },
}
