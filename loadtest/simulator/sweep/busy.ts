// Services that are nearly full and keep up. Chance gives them a queue now and then, which they work off.
import type { Random } from '../../../src/clock.ts'
import { seededRandom } from '../../../test/support/random.ts'
import { sum } from '../../harness/statistics.ts'
import { type Checked, HARM_POINTS, harmAtMost } from '../checks.ts'
import { mix, type Stream } from '../scenario.ts'
import { ROUTE_NAMES } from '../scenarios/parts.ts'
import { type Between, logUniform } from './between.ts'

const SECONDS = 70

/** How many quick paths there are at most, and how many slow ones. */
const KINDS: Record<string, readonly [quick: number, slow: number]> = {
  'quick paths alone': [40, 0],
  'one slow path': [2, 1],
  'three slow paths among many': [40, 3],
}

const TITLES = Object.keys(KINDS)

/** Consecutive seeds take the kinds in turn, each at a scale of its own. */
export function generateBusy(seed: number): Checked {
  const random: Random = seededRandom(seed)
  const between: Between = logUniform(random)
  const title = TITLES[seed % TITLES.length] as string
  const [quick, slow] = KINDS[title] as (typeof KINDS)[string]
  const [quickMs, slowMs] = [between(20, 80), between(550, 1500)]
  const workers = Math.round(between(8, 20))
  const load = between(0.8, 0.9)
  const slowShare = slow > 0 ? between(0.3, 0.75) : 0
  const gateways = random() < 0.7 ? 1 : 3

  // A few paths have most of the calls, as in any large API.
  const popular = ROUTE_NAMES.slice(0, Math.round(between(quick / 2, quick))).map(
    (route, index): Path => ({ route, ms: quickMs * between(0.4, 2), popularity: 1 / (index + 1) }),
  )
  const rare = ROUTE_NAMES.slice(quick, quick + slow).map((route): Path => ({ route, ms: slowMs, popularity: 1 }))
  return {
    about: `${title}: ${workers} workers at ${Math.round(100 * load)}%, ${Math.round(quickMs)} ms, ${gateways} gateways`,
    seconds: SECONDS,
    gateways,
    timeoutMs: slow > 0 ? 5 * slowMs : 1000,
    service: {
      workers,
      sigma: 0.5,
      serviceMs: Object.fromEntries([...popular, ...rare].map(({ route, ms }): [string, number] => [route, ms])),
    },
    traffic: [...trafficOf(popular, (1 - slowShare) * load * workers), ...trafficOf(rare, slowShare * load * workers)],
    checks: [harmAtMost([0, SECONDS], {}, HARM_POINTS)],
  }
}

interface Path {
  readonly route: string
  readonly ms: number
  readonly popularity: number
}

/** As many calls as keep this many workers busy. */
function trafficOf(paths: readonly Path[], workers: number): Stream[] {
  const workMs = sum(paths.map(({ ms, popularity }): number => ms * popularity))
  return paths.flatMap(({ route, popularity }): Stream[] => mix((1000 * workers * popularity) / workMs, { route }))
}
