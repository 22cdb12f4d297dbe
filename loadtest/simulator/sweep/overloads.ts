// The overloads that are hardest to tell from a pause or a slowdown. A gateway should still save the critical requests.
import type { Random } from '../../../src/clock.ts'
import { seededRandom } from '../../../test/support/random.ts'
import { type Checked, HARM_POINTS, harmAtMost, served } from '../checks.ts'
import { mix, type ReplicaSettings, type Scenario } from '../scenario.ts'
import { background, bulk, critical, ROOMY, ROUTE_NAMES } from '../scenarios/parts.ts'
import { type Between, logUniform } from './between.ts'

/** When the trouble begins. */
const AT = 15
const SECONDS = 45
/** The percentage of critical requests to be served from then on. */
const CRITICAL = 98

interface Overload extends Pick<Scenario, 'traffic' | 'serviceEvents' | 'dependencies'> {
  readonly service: ReplicaSettings
  readonly timeoutMs: number
}

/** A service whose calls take `meanMs`, with about this capacity and three workers more. */
function sized(meanMs: number, rps: number): { service: ReplicaSettings; meanMs: number; capacityRps: number } {
  const workers = Math.ceil((rps * meanMs) / 1000) + 3
  return { service: { workers, serviceMs: { item: meanMs } }, meanMs, capacityRps: (1000 * workers) / meanMs }
}

function surge(between: Between, meanMs: number, timeoutMs: number): Overload {
  const { service, capacityRps } = sized(meanMs, between(60, 300))
  const traffic = [...mix(capacityRps / 2), ...mix(capacityRps * between(1, 3), { from: AT })]
  return { service: { ...service, sigma: between(0.1, 0.4) }, timeoutMs, traffic }
}

/** `load` is that of the quick route, as a share of capacity. */
function slowFlood(between: Between, load: number): Overload {
  const { service, meanMs, capacityRps } = sized(between(20, 100), between(100, 400))
  const report = between(500, 2500)
  const rps = (between(2, 10) * 1000 * service.workers) / report
  return {
    service: { ...service, serviceMs: { item: meanMs, report } },
    timeoutMs: Math.max(1000, report * between(1, 4)),
    traffic: [
      ...mix(capacityRps / 4),
      ...mix(capacityRps * (load - 1 / 4), { from: 5 }),
      { ...bulk, route: 'report', rps, from: AT, timeoutMs: report * between(3, 8) },
    ],
  }
}

/** A small database is flooded, while most of the calls in flight never use it. */
function beside(
  between: Between,
  others: Pick<ReplicaSettings, 'serviceMs' | 'pollMs'>,
  calls: Scenario['traffic'],
): Overload {
  const { service: database, meanMs, capacityRps } = sized(between(30, 400), between(10, 150))
  return {
    service: { ...others, workers: ROOMY, serviceMs: { item: 1, ...others.serviceMs } },
    dependencies: { database: { ...database, sigma: between(0.2, 0.9) } },
    timeoutMs: Math.max(between(1000, 3000), 8 * meanMs),
    traffic: [...mix(capacityRps / 2), ...mix(capacityRps * between(1, 3), { from: AT }), ...calls],
  }
}

const KINDS: Record<string, (between: Between) => Overload> = {
  'impatient clients': (between): Overload => {
    const meanMs = between(100, 400)
    return surge(between, meanMs, meanMs * between(2.5, 5))
  },
  'short deadlines': (between): Overload => {
    const meanMs = between(10, 50)
    return surge(between, meanMs, meanMs * between(3, 5))
  },
  'lost workers': (between): Overload => {
    const { service, meanMs, capacityRps } = sized(between(20, 500), between(100, 400))
    return {
      service,
      timeoutMs: Math.max(1000, meanMs * between(5, 20)),
      serviceEvents: [{ at: AT, service: { workers: Math.ceil(service.workers / between(2, 8)) } }],
      traffic: mix(capacityRps * between(0.5, 1)),
    }
  },
  'slowdown under load': (between): Overload => {
    const { service, meanMs, capacityRps } = sized(between(20, 200), between(100, 300))
    const slowBy = between(2, 5)
    return {
      service,
      timeoutMs: meanMs * slowBy * between(4, 10),
      serviceEvents: [{ at: AT, service: { slowBy } }],
      traffic: [...mix(capacityRps / 2), ...mix(capacityRps * between(0.3, 1), { from: 5 })],
    }
  },
  'cold cache': (between): Overload => {
    const { service, meanMs, capacityRps } = sized(between(40, 300), between(40, 150))
    return {
      service: { ...service, cached: { item: 1 - between(0.05, 0.2) } },
      timeoutMs: Math.max(1000, meanMs * between(6, 20)),
      serviceEvents: [{ at: AT, service: { cached: { item: 1 - between(0.5, 1) } } }],
      traffic: mix(capacityRps * between(2.5, 4)),
    }
  },
  'outside load': (between): Overload => {
    const { service, meanMs, capacityRps } = sized(between(20, 200), between(100, 300))
    const outside = { ...bulk, direct: true, group: 'outside', rps: capacityRps * between(0.3, 0.7), from: AT }
    return {
      service,
      timeoutMs: Math.max(1000, meanMs * between(8, 25)),
      traffic: [...mix(0.4 * capacityRps), ...mix(capacityRps * between(0.4, 2), { from: AT }), outside],
    }
  },
  'slow flood': (between): Overload => slowFlood(between, between(0.3, 0.6)),
  'slow flood in an overload': (between): Overload => slowFlood(between, between(1.2, 1.7)),
  'slow route takes the workers': (between): Overload => {
    const serviceMs = { item: between(8, 60), report: between(20, 120) }
    const [itemRps, reportRps, slowBy] = [between(60, 250), between(30, 150), between(8, 30)]
    const busy = (itemRps * serviceMs.item + reportRps * serviceMs.report) / 1000
    return {
      service: { workers: Math.ceil(busy * between(1.5, 4)) + 2, serviceMs },
      timeoutMs: Math.max(1000, serviceMs.report * slowBy * between(1.5, 5)),
      serviceEvents: [{ at: AT, service: { serviceMs: { ...serviceMs, report: serviceMs.report * slowBy } } }],
      traffic: [...mix(itemRps), { ...bulk, route: 'report', rps: reportRps }],
    }
  },
  'full database beside polls': (between): Overload => {
    const connections = Math.round(between(30, 400))
    const polls = { ...background, route: 'poll', connections, pauseMs: 50, timeoutMs: 30_000 }
    return beside(between, { serviceMs: {}, pollMs: { poll: between(1500, 6000) } }, [polls])
  },
  'full database beside busy routes': (between): Overload => {
    const [routes, meanMs] = [ROUTE_NAMES.slice(0, between(1, 12)), between(200, 2000)]
    const rps = between(60, 300) / routes.length
    const serviceMs = Object.fromEntries(routes.map((route): [string, number] => [route, meanMs * between(0.7, 1.4)]))
    const calls = routes.map((route): Scenario['traffic'][number] => ({ ...background, route, rps, timeoutMs: 30_000 }))
    return beside(between, { serviceMs }, calls)
  },
}

const TITLES = Object.keys(KINDS)

/** Consecutive seeds take the kinds in turn, each at a scale of its own. */
export function generateOverload(seed: number): Checked {
  const random: Random = seededRandom(seed)
  const between: Between = logUniform(random)
  const title = TITLES[seed % TITLES.length] as string
  const { service, ...told } = (KINDS[title] as (between: Between) => Overload)(between)
  const gateways = random() < 0.7 ? 1 : 3
  const pool = told.dependencies?.database ?? service
  const latencies = Object.values(pool.serviceMs).map(Math.round).join(' and ')
  return {
    ...told,
    about: `${title}: ${pool.workers} workers of ${latencies} ms, timeout ${Math.round(told.timeoutMs)} ms, ${gateways} gateways`,
    seconds: SECONDS,
    gateways,
    service: { sigma: between(0.2, 0.9), ...service },
    checks: [harmAtMost([AT, SECONDS], {}, HARM_POINTS), served([AT, SECONDS], critical, CRITICAL)],
  }
}
