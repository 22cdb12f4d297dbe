// Sums up generated scenarios by their kind, which is the start of their description.
import { sum } from '../harness/statistics.ts'
import type { Check, Checked } from './checks.ts'
import { type Simulation, simulate } from './simulate.ts'

type Seeded = Checked & { readonly seed: number }
type Row = Record<string, number>
export type Table = (scenarios: readonly Seeded[]) => Record<string, Row>

const tenths = (value: number): number => Number(value.toFixed(1))

/** Keeps only each run's figures, since all their requests would not fit in memory. */
function tableOf<Figures>(
  figuresOf: (scenario: Seeded, run: Simulation) => Figures,
  rowOf: (runs: readonly Figures[]) => Row,
): Table {
  return (scenarios): Record<string, Row> => {
    const kinds = new Map<string, Figures[]>()
    for (const scenario of scenarios) {
      const kind = scenario.about.split(':')[0] as string
      kinds.set(kind, [...(kinds.get(kind) ?? []), figuresOf(scenario, simulate(scenario, scenario.seed))])
    }
    return Object.fromEntries([...kinds].map(([kind, runs]): [string, Row] => [kind, rowOf(runs)]))
  }
}

interface Harm {
  readonly seed: number
  readonly points: number
  readonly harmed: boolean
  readonly refusing: boolean
}

/** A scenario's first check compares it with no gateway. */
function harmOf({ checks, seed }: Seeded, run: Simulation): Harm {
  const { measure, max, covers } = checks[0] as Check
  const points = measure(run)
  const refusing = run.requests.some((request): boolean => request.result === 'shed' && covers(request))
  return { seed, points, harmed: points > max, refusing }
}

export const harmTable: Table = tableOf(harmOf, (runs): Row => {
  const { points, seed } = runs.reduce((worst, each): Harm => (each.points > worst.points ? each : worst))
  return {
    played: runs.length,
    harmed: runs.filter(({ harmed }): boolean => harmed).length,
    refusing: runs.filter(({ refusing }): boolean => refusing).length,
    worst: tenths(Math.max(0, points)),
    seed,
  }
})

interface Overloaded extends Harm {
  /** The percentage of critical requests that is served, and the same with no gateway. */
  readonly critical: number
  readonly unprotected: number
  readonly losing: boolean
}

/** Its second check is of the critical requests. */
function overloadedOf(scenario: Seeded, run: Simulation): Overloaded {
  const { measure, min } = scenario.checks[1] as Check
  const critical = measure(run)
  const unprotected = measure({ ...run, requests: run.withoutGateway() })
  return { ...harmOf(scenario, run), critical, unprotected, losing: critical < min }
}

export const overloadTable: Table = tableOf(overloadedOf, (runs): Row => {
  const worst = runs.reduce((least, each): Overloaded => (each.critical < least.critical ? each : least))
  return {
    played: runs.length,
    'losing critical': runs.filter(({ losing }): boolean => losing).length,
    'critical %': tenths(sum(runs.map(({ critical }): number => critical)) / runs.length),
    'with no gateway': tenths(sum(runs.map(({ unprotected }): number => unprotected)) / runs.length),
    'lowest %': tenths(worst.critical),
    'its seed': worst.seed,
    harmed: runs.filter(({ harmed }): boolean => harmed).length,
  }
})
