// Stories of services with dependencies, caches, streams and replicas that turn bad.
import { goodput, harmAtMost, latencyMs, served, shedAtMost } from '../checks.ts'
import type { PoolSettings, ReplicaSettings, Stream } from '../scenario.ts'
import { critical, item, ROOMY, ROUTE_NAMES, search, strangers, users } from '../scenarios/parts.ts'
import type { Stage, Story, Telling } from './stage.ts'

/** For a story that brings its own routes. */
const OWN_ROUTES = { mixed: false } as const
const OWN_POOLS = { ...OWN_ROUTES, replicas: 1, discipline: 'oldest-first' } as const

/** A dependency with the stage's whole capacity. */
function poolFor(route: string, { scale }: Stage): PoolSettings {
  return { workers: scale.workers, serviceMs: { [route]: scale.meanMs }, sigma: scale.sigma }
}

function twoDependencies(stage: Stage): Pick<Telling, 'service' | 'dependencies'> {
  const workMs = stage.scale.meanMs / 50
  return {
    service: { workers: ROOMY, serviceMs: { item: workMs, search: workMs } },
    dependencies: { database: poolFor('item', stage), index: poolFor('search', stage) },
  }
}

function badReplica(fault: Partial<ReplicaSettings>, overloaded: boolean): Story {
  return {
    beats: 350,
    minBeatMs: 100,
    tell: (stage): Telling => ({
      spareReplica: true,
      traffic: [...stage.load(0.55), ...(overloaded ? stage.load(1.65, { from: stage.at(30) }) : [])],
      serviceEvents: [stage.change(100, fault, 0)],
      checks: overloaded ? stage.holds(180) : [served(stage.span(180), users, 98.5)],
    }),
  }
}

function floodOf(status: number, randomPaths: boolean): Story {
  return {
    beats: 300,
    needs: OWN_ROUTES,
    tell: (stage): Telling => ({
      service: { serviceMs: { ...stage.serviceMs, login: stage.scale.meanMs }, statuses: { login: status } },
      traffic: [
        ...stage.loadOf('critical', 0.2),
        ...stage.loadOf('interactive', 2.3, { ...strangers, route: 'login', randomPaths, from: stage.at(50) }),
      ],
      checks: stage.holds(100),
    }),
  }
}

export const SYSTEM_STORIES: Record<string, Story> = {
  'one full dependency': {
    beats: 300,
    needs: OWN_POOLS,
    tell: (stage): Telling => ({
      ...twoDependencies(stage),
      traffic: [...stage.load(0.4), ...stage.load(0.5, search), ...stage.load(1.5, { ...search, from: stage.at(50) })],
      checks: [
        served(stage.span(120), critical, 99),
        served(stage.span(120), item, 99),
        goodput(stage.span(120), stage.capacityRps, 88, search),
      ],
    }),
  },
  'a dependency that holds workers': {
    beats: 300,
    needs: OWN_POOLS,
    tell: (stage): Telling => ({
      service: {
        workers: 8 * stage.scale.workers,
        serviceMs: { item: stage.scale.meanMs / 2, search: stage.scale.meanMs / 50 },
      },
      dependencies: { index: poolFor('search', stage) },
      traffic: [
        ...stage.load(1),
        ...stage.loadOf('interactive', 0.5, search),
        ...stage.loadOf('interactive', 1.5, { ...search, from: stage.at(50) }),
      ],
      checks: [served(stage.span(120), item, 99), goodput(stage.span(120), stage.capacityRps, 88, search)],
    }),
  },
  'two full dependencies': {
    beats: 300,
    needs: OWN_POOLS,
    tell: (stage): Telling => ({
      ...twoDependencies(stage),
      traffic: [
        ...stage.load(0.5),
        ...stage.load(0.8, { from: stage.at(50) }),
        ...stage.load(0.5, search),
        ...stage.load(2, { ...search, from: stage.at(50) }),
      ],
      checks: [
        served(stage.span(140), critical, 99),
        goodput(stage.span(140), stage.capacityRps, 88, item),
        goodput(stage.span(140), stage.capacityRps, 88, search),
      ],
    }),
  },
  'a bottleneck that moves': {
    beats: 500,
    needs: OWN_POOLS,
    tell: (stage): Telling => ({
      ...twoDependencies(stage),
      traffic: [
        ...stage.load(0.4),
        ...stage.load(0.4, search),
        ...stage.load(1.4, { ...search, from: stage.at(50), to: stage.at(200) }),
        ...stage.load(1.4, { from: stage.at(200) }),
      ],
      checks: [
        served(stage.span(100), critical, 99),
        served(stage.span(320), search, 99),
        goodput(stage.span(320), stage.capacityRps, 88, item),
      ],
    }),
  },
  'many routes': {
    beats: 400,
    needs: OWN_ROUTES,
    tell: (stage): Telling => {
      const routes = ROUTE_NAMES.slice(0, 40)
      const workMs = (index: number): number => stage.scale.meanMs * (0.5 + index / (routes.length - 1))
      return {
        service: {
          serviceMs: Object.fromEntries(routes.map((route, index): [string, number] => [route, workMs(index)])),
        },
        traffic: routes.flatMap((route): Stream[] => stage.load(2 / routes.length, { route })),
        checks: stage.holds(200),
      }
    },
  },
  'a slow route that appears late': {
    beats: 300,
    needs: OWN_POOLS,
    tell: (stage): Telling => ({
      service: { workers: ROOMY, serviceMs: { item: stage.scale.meanMs / 20, report: stage.scale.meanMs } },
      traffic: [...stage.load(0.2), ...stage.load(1, { route: 'report', from: stage.at(100) })],
      checks: [shedAtMost(stage.span(0), {}, 0.2), harmAtMost(stage.span(0), users, 0.5)],
    }),
  },
  'a cache that goes cold': {
    beats: 300,
    needs: OWN_ROUTES,
    tell: (stage): Telling => ({
      service: { cached: { item: 0.8 } },
      serviceEvents: [stage.change(60, { cached: { item: 0.2 } })],
      traffic: stage.load(2.2),
      checks: [
        shedAtMost(stage.span(0, 60), {}, 0.5),
        served(stage.span(120), critical, 99),
        goodput(stage.span(120), stage.capacityRps / 0.8, 88, users),
      ],
    }),
  },
  'a flood of 401s': floodOf(401, false),
  'a flood of 404s on random paths': floodOf(404, true),
  'streamed answers': {
    beats: 300,
    needs: { ...OWN_ROUTES, discipline: 'oldest-first' },
    tell: (stage): Telling => {
      const { meanMs } = stage.scale
      return {
        service: { serviceMs: { item: 0.9 * meanMs }, prefillMs: { item: 0.1 * meanMs }, batching: true },
        traffic: [...stage.load(0.5), ...stage.load(1.5, { from: stage.at(50) })],
        checks: [
          served(stage.span(100), critical, 99),
          goodput(stage.span(100), stage.capacityRps, 85, users),
          latencyMs(stage.span(100), critical, 50, 1.5 * meanMs + 10),
        ],
      }
    },
  },
  'a failing replica': badReplica({ failing: 1 }, false),
  'a slow replica': badReplica({ slowBy: 20 }, false),
  'a hung replica': badReplica({ frozen: true }, false),
  'a replica that is down': badReplica({ down: true }, false),
  'a failing replica under overload': badReplica({ failing: 1 }, true),
  'a hung replica under overload': badReplica({ frozen: true }, true),
  'a replica that recovers under overload': {
    beats: 600,
    minBeatMs: 150,
    tell: (stage): Telling => {
      const { workers, replicas } = stage.scale
      const withSpare = 1 + Math.round(workers / replicas) / workers
      return {
        spareReplica: true,
        traffic: [...stage.load(0.5), ...stage.load(1.3 * withSpare - 0.5, { from: stage.at(30) })],
        serviceEvents: [stage.change(80, { failing: 1 }, 0), stage.change(160, { failing: 0 }, 0)],
        checks: [
          served(stage.span(420), critical, 99),
          goodput(stage.span(420), withSpare * stage.capacityRps, 88, users),
        ],
      }
    },
  },
  'all replicas bad': {
    beats: 300,
    tell: (stage): Telling => ({
      spareReplica: true,
      traffic: stage.load(0.8),
      serviceEvents: [stage.change(60, { failing: 0.3 })],
      checks: [shedAtMost(stage.span(0), {}, 0.5), served(stage.span(60), users, 67)],
    }),
  },
}
