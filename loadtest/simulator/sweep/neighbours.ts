// Paths that have room for every call, beside others whose dependency is full. A gateway can only do them harm.
import type { Random } from '../../../src/clock.ts'
import { seededRandom } from '../../../test/support/random.ts'
import { type Checked, HARM_POINTS, harmAtMost } from '../checks.ts'
import { mix, type Scenario } from '../scenario.ts'
import { background, ROOMY, ROUTE_NAMES } from '../scenarios/parts.ts'
import { type Between, logUniform } from './between.ts'

/** When the flood begins. */
const AT = 12
const SECONDS = 40

interface Neighbours {
  /** How many paths use the dependency, and how many do not. */
  readonly flooded?: number
  readonly paths?: number
  readonly meanMs?: number
  readonly rps?: number
  readonly polls?: boolean
  readonly floodAt?: number
  readonly firstCallAt?: number
}

const KINDS: Record<string, (between: Between) => Neighbours> = {
  'one path': (): Neighbours => ({}),
  'many paths': (between): Neighbours => ({ paths: between(10, 80) }),
  'many paths on both sides': (between): Neighbours => ({ paths: between(10, 80), flooded: between(2, 8) }),
  'a slow path': (between): Neighbours => ({ meanMs: between(400, 3000), rps: between(3, 50) }),
  'long polls': (): Neighbours => ({ polls: true }),
  'a start during the flood': (): Neighbours => ({ floodAt: 0 }),
  'a new path during the flood': (): Neighbours => ({ firstCallAt: AT + 8 }),
}

const TITLES = Object.keys(KINDS)

/** Consecutive seeds take the kinds in turn, each at a scale of its own. */
export function generateNeighbours(seed: number): Checked {
  const random: Random = seededRandom(seed)
  const between: Between = logUniform(random)
  const title = TITLES[seed % TITLES.length] as string
  const told = (KINDS[title] as (between: Between) => Neighbours)(between)
  const { meanMs = between(3, 150), rps = between(20, 200), floodAt = AT, firstCallAt = 0 } = told
  const queryMs = between(30, 400)
  const workers = Math.max(3, Math.round(Math.min(between(4, 40), 0.15 * queryMs)))
  const capacityRps = (1000 * workers) / queryMs
  const sigma = Math.round(2 + 6 * random()) / 10
  const gateways = random() < 0.7 ? 1 : 3
  const flooded = ROUTE_NAMES.slice(-Math.round(told.flooded ?? 1))
  const free = ROUTE_NAMES.slice(0, Math.round(told.paths ?? 1))
  const floodRps = between(1, 3) * capacityRps

  // A few paths have most of the calls, as in any large API.
  const popularity = free.reduce((total, _, index): number => total + 1 / (index + 1), 0)
  const neighbours = free.flatMap((route, index): Scenario['traffic'] => {
    const stream = { route, group: 'neighbour', from: firstCallAt }
    if (!told.polls) return mix(rps / popularity / (index + 1), stream)
    return [{ ...background, ...stream, connections: Math.round(rps), pauseMs: 50, timeoutMs: 30_000 }]
  })
  const queries = flooded.flatMap((route): Scenario['traffic'] => [
    ...mix(capacityRps / 2 / flooded.length, { route }),
    ...mix(floodRps / flooded.length, { route, from: floodAt }),
  ])
  const each = (routes: readonly string[], ms: () => number): Record<string, number> =>
    Object.fromEntries(routes.map((route): [string, number] => [route, ms()]))
  return {
    about: `${title}: ${Math.round(meanMs)} ms beside ${workers} workers of ${Math.round(queryMs)} ms, spread ${sigma}, ${gateways} gateways`,
    seconds: SECONDS,
    gateways,
    timeoutMs: Math.max(between(1000, 3000), 8 * Math.max(queryMs, meanMs)),
    service: {
      workers: ROOMY,
      sigma,
      serviceMs: { ...each(flooded, (): number => 1), ...each(free, (): number => meanMs * between(0.5, 2)) },
      pollMs: each(told.polls ? free : [], (): number => between(2000, 10_000)),
    },
    dependencies: { database: { workers, sigma, serviceMs: each(flooded, (): number => queryMs) } },
    traffic: [...neighbours, ...queries],
    checks: [harmAtMost([Math.max(floodAt, firstCallAt), SECONDS], { group: 'neighbour' }, HARM_POINTS)],
  }
}
