// Services that have a worker for every call, whatever happens to them. A gateway can only do them harm.
import type { Random } from '../../../src/clock.ts'
import { seededRandom } from '../../../test/support/random.ts'
import { type Checked, HARM_POINTS, harmAtMost } from '../checks.ts'
import { mix, type Scenario, type ServiceEvent } from '../scenario.ts'
import { background, bulk, interactive, pauses, ROOMY, ROUTE_NAMES } from '../scenarios/parts.ts'
import { type Between, logUniform } from './between.ts'

/** When the mishap begins. */
const AT = 15
const SECONDS = 45
/** Clients wait a second, or this many of the longest mean latency, or for all but one call in 500. */
const PATIENCE = 4

interface Draw {
  readonly rps: number
  /** The latency before a slowdown, and after it. */
  readonly quickMs: number
  readonly slowMs: number
  readonly between: Between
}

interface Mishap extends Pick<Scenario, 'traffic' | 'serviceEvents'> {
  readonly service: Partial<Scenario['service']>
  /** What clients have to sit out besides the slow calls. */
  readonly pauseMs?: number
  /** The route whose calls can be answered at all, if there is one that hangs. */
  readonly route?: string
  readonly from?: number
}

const slowdown = ({ rps, quickMs, slowMs }: Draw): Mishap => ({
  service: { serviceMs: { item: quickMs } },
  serviceEvents: [{ at: AT, service: { slowBy: slowMs / quickMs } }],
  traffic: mix(rps),
})

function slowRoute({ rps, quickMs, slowMs, between }: Draw): Mishap {
  const serviceMs = { item: between(3, 100), report: quickMs }
  return {
    service: { serviceMs },
    serviceEvents: [{ at: AT, service: { serviceMs: { ...serviceMs, report: slowMs } } }],
    traffic: [...mix(between(3, 200)), ...mix(rps, { route: 'report' })],
  }
}

function withPause(mishap: Mishap, { between }: Draw): Mishap {
  const pauseMs = between(200, 1500)
  const serviceEvents = [...(mishap.serviceEvents ?? []), ...pauses([AT - 1 + between(0.5, 5)], pauseMs / 1000)]
  return { ...mishap, pauseMs, serviceEvents }
}

function withPolls(mishap: Mishap, { between }: Draw): Mishap {
  const from = AT - between(0.2, 10)
  const polls = { ...interactive, route: 'poll', from, timeoutMs: 20_000, pauseMs: 50 }
  return {
    ...mishap,
    from,
    service: { ...mishap.service, pollMs: { poll: 4000 } },
    traffic: [...mishap.traffic, { ...polls, connections: Math.round(between(20, 400)) }],
  }
}

const MISHAPS: Record<string, (draw: Draw) => Mishap> = {
  slowdown,
  'slow route': slowRoute,
  'gradual slowdown': (draw): Mishap => {
    const seconds = draw.between(1, 20)
    const step = (_: unknown, index: number): ServiceEvent => ({
      at: AT + (seconds * index) / 20,
      service: { slowBy: (draw.slowMs / draw.quickMs) ** ((index + 1) / 20) },
    })
    return { ...slowdown(draw), serviceEvents: Array.from({ length: 20 }, step) }
  },
  'wandering latency': (draw): Mishap => {
    const seconds = draw.between(1, 6)
    const step = (_: unknown, index: number): ServiceEvent => ({
      at: AT + seconds * index,
      service: { slowBy: draw.between(1, draw.slowMs / draw.quickMs) },
    })
    return { ...slowdown(draw), serviceEvents: Array.from({ length: 30 }, step) }
  },
  'many slow routes': ({ rps, quickMs, slowMs, between }): Mishap => {
    const routes = ROUTE_NAMES.slice(0, between(4, 30))
    return {
      service: {
        serviceMs: Object.fromEntries(routes.map((route): [string, number] => [route, between(0.2, 1) * quickMs])),
      },
      serviceEvents: [{ at: AT, service: { slowBy: slowMs / quickMs } }],
      traffic: routes.flatMap((route): Scenario['traffic'] => mix(rps / routes.length, { route })),
    }
  },
  'slowdown and pause': (draw): Mishap => withPause(slowdown(draw), draw),
  'slow route and pause': (draw): Mishap => withPause(slowRoute(draw), draw),
  'hung route and pause': (draw): Mishap => ({
    ...withPause(slowRoute({ ...draw, slowMs: Infinity }), draw),
    route: 'item',
  }),
  'slowdown beside polls': (draw): Mishap => withPolls(slowdown(draw), draw),
  polls: (draw): Mishap => withPolls({ service: { serviceMs: { item: draw.quickMs } }, traffic: mix(draw.rps) }, draw),
  'slowdown and growth': (draw): Mishap => ({
    ...slowdown(draw),
    traffic: [...mix(draw.rps / draw.between(1.5, 10), { to: AT }), ...mix(draw.rps, { from: AT })],
  }),
  'flushed cache': ({ rps, slowMs, between }): Mishap => ({
    service: { serviceMs: { item: slowMs }, cached: { item: 1 - between(0.01, 0.3) } },
    serviceEvents: [{ at: AT, service: { cached: { item: 1 - between(0.5, 1) } } }],
    traffic: mix(rps),
  }),
  'hang and recovery': ({ rps, slowMs, between }): Mishap => ({
    service: { serviceMs: { item: slowMs / 2 } },
    serviceEvents: [
      { at: AT, service: { serviceMs: { item: Infinity } } },
      { at: AT + between(1, 20), service: { serviceMs: { item: slowMs / 2 } } },
    ],
    traffic: mix(rps),
  }),
  start: ({ rps, slowMs, between }): Mishap => ({
    service: { serviceMs: { item: slowMs }, cached: { item: Math.max(0, 1 - between(0.1, 4)) } },
    traffic: mix(rps),
    from: 0,
  }),
  growth: ({ rps, slowMs, between }): Mishap => ({
    service: { serviceMs: { item: slowMs } },
    traffic: [...mix(rps / between(3, 100), { to: AT }), ...mix(rps, { from: AT })],
  }),
  'first burst': ({ quickMs, slowMs, between }): Mishap => ({
    service: { serviceMs: { item: quickMs, report: slowMs } },
    traffic: [...mix(between(3, 100)), { ...bulk, route: 'report', from: AT, burst: Math.round(between(100, 1500)) }],
  }),
  'slowdown after an overload': ({ rps, quickMs, slowMs, between }): Mishap => {
    const workers = Math.ceil((1.5 * rps * quickMs) / 1000) + 2
    return {
      service: { workers, serviceMs: { item: quickMs } },
      serviceEvents: [{ at: AT + between(1, 12), service: { workers: ROOMY, slowBy: slowMs / quickMs } }],
      traffic: [...mix(rps), { ...background, rps: (1000 * workers) / quickMs, from: 3, to: 9 }],
    }
  },
}

const TITLES = Object.keys(MISHAPS)

/** Consecutive seeds take the mishaps in turn, each at a scale of its own. */
export function generateHealthy(seed: number): Checked {
  const random: Random = seededRandom(seed)
  const between = logUniform(random)
  const title = TITLES[seed % TITLES.length] as string
  const slowMs = Math.round(between(100, 2500))
  const quickMs = Math.max(3, Math.round(slowMs / between(3, 50)))
  const rps = Math.round(between(10, 400))
  const sigma = Math.round(1 + 9 * random()) / 10
  const gateways = random() < 0.7 ? 1 : Math.round(between(2, 5))
  const tell = MISHAPS[title] as (draw: Draw) => Mishap
  const { service, pauseMs = 0, route, from = AT, ...told } = tell({ rps, quickMs, slowMs, between })
  const latencies = Math.max(PATIENCE, Math.exp(sigma * (2.9 - sigma / 2)))
  return {
    ...told,
    about: `${title}: ${rps} a second, ${quickMs} and ${slowMs} ms, spread ${sigma}, ${gateways} gateways`,
    seconds: SECONDS,
    gateways,
    timeoutMs: Math.max(1000, latencies * slowMs) + pauseMs,
    service: { workers: ROOMY, serviceMs: {}, sigma, ...service },
    checks: [harmAtMost([from, SECONDS], route ? { route } : {}, HARM_POINTS)],
  }
}
