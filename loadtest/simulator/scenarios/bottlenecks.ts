import { type Checked, goodput, latencyMs, served } from '../checks.ts'
import { mix } from '../scenario.ts'
import { AMPLE, background, bulk, critical, interactive, item, pauses, search, stepTo } from './parts.ts'

/** 100 searches a second. */
const index = { workers: 5, serviceMs: { search: 50 } }
/** 200 items a second. */
const database = { workers: 10, serviceMs: { item: 50 } }
const twoDependencies = {
  service: { workers: AMPLE, serviceMs: { item: 1, search: 1 } },
  dependencies: { index, database },
}

export const BOTTLENECKS: Record<string, Checked> = {
  'full-dependency': {
    about: 'searches ask three times too much of their index, which items do not use',
    seconds: 35,
    service: { workers: AMPLE, serviceMs: { item: 20, search: 1 } },
    dependencies: { index },
    traffic: [...mix(200), ...mix(50, { ...search, to: 5 }), ...mix(300, { ...search, from: 5 })],
    checks: [
      served([0, 35], critical, 99.5),
      served([10, 35], item, 99.5),
      goodput([10, 35], 100, 90, search),
      latencyMs([12, 35], { ...critical, ...search }, 99, 250),
    ],
  },
  'blocked-workers': {
    about: 'searches queue for their index, and meanwhile occupy the 40 workers that items need too',
    seconds: 35,
    service: { workers: 40, serviceMs: { item: 20, search: 1 } },
    dependencies: { index },
    traffic: [
      ...mix(200),
      { ...interactive, ...search, rps: 50, to: 5 },
      { ...interactive, ...search, rps: 300, from: 5 },
    ],
    checks: [
      served([0, 35], critical, 99.5),
      served([10, 35], item, 99.5),
      goodput([10, 35], 100, 90, search),
      latencyMs([12, 35], item, 99, 100),
    ],
  },
  'two-dependencies': {
    ...twoDependencies,
    about: 'a database at 120% of its capacity and an index at 400%',
    seconds: 40,
    traffic: [...stepTo(240), ...mix(50, { ...search, to: 5 }), ...mix(400, { ...search, from: 5 })],
    checks: [served([0, 40], critical, 99.5), goodput([15, 40], 200, 90, item), goodput([15, 40], 100, 90, search)],
  },
  'start-beside-flood': {
    about: 'the gateway starts during a flood of searches, so it never sees the other routes without that queue',
    seconds: 40,
    service: { workers: AMPLE, serviceMs: { item: 1, report: 1, search: 1 } },
    dependencies: {
      index: { workers: 3, sigma: 0.02, serviceMs: { search: 50 } },
      database: { workers: 10, sigma: 0.02, serviceMs: { item: 50, report: 50 } },
    },
    traffic: [
      { ...interactive, ...search, rps: 120, callers: 1 },
      { ...background, ...item, rps: 36, callers: 1 },
      { ...bulk, route: 'report', rps: 36, callers: 1 },
    ],
    checks: [served([8, 40], item, 99.5), served([8, 40], { route: 'report' }, 99.5)],
  },
  'moving-bottleneck': {
    ...twoDependencies,
    about: 'the index is short of workers, and then the database is instead',
    seconds: 45,
    dependencies: { index: { ...index, workers: 20 }, database: { ...database, workers: 20 } },
    serviceEvents: [
      { at: 5, dependency: 'index', change: { workers: 5 } },
      { at: 25, dependency: 'index', change: { workers: 20 } },
      { at: 25, dependency: 'database', change: { workers: 5 } },
    ],
    traffic: [...mix(200), ...mix(200, search)],
    checks: [
      served([0, 45], critical, 99.5),
      served([10, 25], item, 99.5),
      goodput([10, 25], 100, 90, search),
      served([31, 45], search, 99.5),
      goodput([31, 45], 100, 90, item),
    ],
  },
  'one-order': {
    about: 'fast bulk calls must give way to slow background ones, because they share workers',
    seconds: 40,
    timeoutMs: 2000,
    service: { workers: 20, serviceMs: { item: 20, report: 200 } },
    // The two highest classes need 14 workers, which leaves 6 of the 18 that background calls ask for.
    traffic: [
      { ...critical, rps: 10, route: 'report' },
      { ...interactive, rps: 200 },
      { ...interactive, rps: 40, route: 'report' },
      { ...background, rps: 90, route: 'report', from: 5 },
      { ...bulk, rps: 150, from: 5 },
    ],
    checks: [
      served([0, 40], critical, 99.5),
      served([10, 40], interactive, 99),
      served([10, 40], bulk, 0, 10),
      goodput([10, 40], 30, 75, background),
    ],
  },
  'late-static-files': {
    about: 'bulk files that need no worker are first asked for when all bulk calls are being shed',
    seconds: 35,
    service: { ...database, cached: { file: 1 } },
    traffic: [...stepTo(400), { ...bulk, rps: 50, route: 'file', from: 12 }],
    checks: [served([0, 35], critical, 99.5), served([20, 35], { route: 'file' }, 99.5)],
  },
  'beside-busy-route': {
    about:
      'items ask three times too much of their database, while most calls in flight are reports that do not use it',
    seconds: 25,
    timeoutMs: 1500,
    service: { workers: AMPLE, serviceMs: { item: 1, report: 900 } },
    dependencies: { database: { workers: 10, serviceMs: { item: 150 } } },
    traffic: [...mix(30), ...mix(170, { from: 12 }), { ...background, route: 'report', rps: 150, timeoutMs: 10_000 }],
    checks: [served([17, 25], critical, 99.5), served([0, 25], { route: 'report' }, 99.5)],
  },
  'shared-pause': {
    about: 'searches overload their index, and the whole service pauses for 150 ms now and then',
    seconds: 35,
    service: { workers: AMPLE, serviceMs: { item: 20, search: 1 } },
    dependencies: { index },
    serviceEvents: pauses([12, 17, 22, 27], 0.15),
    traffic: [...mix(200), ...mix(50, { ...search, to: 5 }), ...mix(300, { ...search, from: 5 })],
    checks: [served([10, 35], item, 99.5), goodput([10, 35], 100, 85, search)],
  },
}
