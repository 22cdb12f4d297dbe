import { type Checked, goodput, latencyMs, served } from '../checks.ts'
import { mix, type Stream } from '../scenario.ts'
import {
  background,
  backlogOf,
  bulk,
  critical,
  interactive,
  pauses,
  ROUTE_NAMES,
  small,
  stepTo,
  strangers,
} from './parts.ts'

const hundredRoutes = {
  service: {
    workers: 10,
    serviceMs: Object.fromEntries(ROUTE_NAMES.map((route, index): [string, number] => [route, 10 + (80 * index) / 99])),
  },
  traffic: ROUTE_NAMES.flatMap((route): Stream[] => mix(4, { route })),
}

export const ROUTES: Record<string, Checked> = {
  'crowding-route': {
    about: 'a slow endpoint that comes to crowd out a fast one',
    seconds: 40,
    service: { workers: 30, serviceMs: { fast: 5, slow: 300 } },
    traffic: [
      { ...critical, rps: 60, route: 'fast' },
      { ...interactive, rps: 240, route: 'fast' },
      { ...background, rps: 50, route: 'slow', from: 8, to: 20 },
      { ...bulk, rps: 200, route: 'slow', from: 20 },
    ],
    checks: [served([0, 20], {}, 99), served([20, 40], { route: 'fast' }, 99), goodput([22, 40], 395, 96)],
  },
  'unlisted-overload': {
    about: 'twice capacity of fast and slow calls that the policy does not tell apart',
    unlisted: true,
    seconds: 40,
    service: { workers: 20, serviceMs: { fast: 10, slow: 250 } },
    traffic: [0.5, 1.5].flatMap((load, index): Stream[] => [
      ...mix(load * 260, { route: 'fast', from: 8 * index }),
      ...mix(load * 70, { route: 'slow', from: 8 * index }),
    ]),
    checks: [served([0, 40], critical, 99), goodput([12, 40], 330, 90)],
  },
  'rare-slow-calls': {
    about: 'twice capacity, most of it from rare slow calls that the policy does not tell apart',
    unlisted: true,
    seconds: 60,
    timeoutMs: 3000,
    service: { workers: 20, serviceMs: { fast: 10, slow: 1000 } },
    traffic: [0.5, 1.5].flatMap((load, index): Stream[] => [
      ...mix(load * 650, { route: 'fast', from: 8 * index }),
      ...mix(load * 13.5, { route: 'slow', from: 8 * index }),
    ]),
    checks: [served([0, 60], critical, 99), goodput([12, 60], 663, 85)],
  },
  'cache-and-database': {
    about: 'an overloaded database beside a cache that stays fast',
    seconds: 35,
    service: { workers: 10, serviceMs: { item: 50 }, cached: { page: 1 } },
    traffic: [...stepTo(400), { ...interactive, rps: 300, route: 'page' }],
    checks: [served([0, 35], critical, 99.5), served([8, 35], interactive, 99), goodput([8, 35], 500, 95)],
  },
  'collapsed-database': {
    about: 'a start before a collapsed database, beside a cache that stays fast',
    seconds: 50,
    service: { workers: 10, serviceMs: { item: 50 }, cached: { page: 1 } },
    traffic: [backlogOf(1000), ...mix(400), { ...interactive, rps: 300, route: 'page' }],
    checks: [served([25, 50], critical, 99.5), goodput([25, 50], 500, 95)],
  },
  'hang-in-overload': {
    about: 'one endpoint hangs during an overload',
    seconds: 35,
    service: { workers: 10, serviceMs: { item: 50, stuck: 50 } },
    serviceEvents: [{ at: 15, service: { serviceMs: { item: 50, stuck: Infinity } } }],
    traffic: [...stepTo(400), { ...interactive, rps: 30, route: 'stuck' }],
    checks: [served([0, 35], critical, 99.5), goodput([18, 35], 200, 90)],
  },
  'unlisted-routes': {
    about: 'calls of 300 ms join those of 5 ms under one pattern, and later overload the workers',
    seconds: 40,
    unlisted: true,
    service: { workers: 30, serviceMs: { item: 5, report: 300 } },
    traffic: [
      ...mix(300),
      ...mix(60, { route: 'report', from: 8, to: 20 }),
      ...mix(200, { route: 'report', from: 20 }),
    ],
    checks: [
      served([0, 20], {}, 99.8),
      served([20, 40], critical, 99.5),
      served([24, 40], interactive, 99),
      goodput([24, 40], 95, 90, { route: 'report' }),
    ],
  },
  'hundred-routes': {
    about: 'a start at twice capacity, spread over a hundred routes of 10 to 90 ms',
    seconds: 35,
    ...hundredRoutes,
    checks: [served([0, 35], critical, 99.5), goodput([10, 35], 200, 90), latencyMs([15, 35], critical, 99, 260)],
  },
  'hundred-routes-pause': {
    about: 'a start over a hundred routes, where a short pause makes the first queue look like a long tail',
    seconds: 25,
    ...hundredRoutes,
    serviceEvents: pauses([0.7], 0.25),
    checks: [served([14, 25], critical, 97)],
  },
  'one-path-two-costs': {
    about: 'as with GraphQL, bulk calls take ten times as long as the others of their path, and then triple',
    seconds: 25,
    timeoutMs: 2000,
    service: { workers: 30, serviceMs: { item: 40, report: 400 } },
    traffic: [
      { ...critical, rps: 50 },
      { ...interactive, rps: 150 },
      { ...bulk, route: 'report', looksLike: 'item', rps: 40 },
      { ...bulk, route: 'report', looksLike: 'item', rps: 80, from: 8 },
    ],
    checks: [served([0, 25], { route: 'item' }, 99.5), goodput([14, 25], 255, 90)],
  },
  'cold-cache': {
    about: 'the share of cache hits falls from 90% to 20%, and recovers',
    seconds: 40,
    service: { ...small, cached: { item: 0.9 } },
    serviceEvents: [
      { at: 10, service: { cached: { item: 0.2 } } },
      { at: 28, service: { cached: { item: 0.9 } } },
    ],
    traffic: mix(500),
    checks: [
      served([0, 10], {}, 99.8),
      served([0, 40], critical, 99.5),
      goodput([14, 28], 250, 90),
      latencyMs([16, 28], critical, 99, 250),
      served([31, 40], {}, 99.5),
    ],
  },
  'login-flood': {
    about: 'wrong passwords from ever-new callers, each a 401 that costs 50 ms',
    seconds: 30,
    service: { workers: 10, serviceMs: { item: 50, login: 50 }, statuses: { login: 401 } },
    traffic: [
      { ...critical, rps: 20 },
      { ...interactive, ...strangers, rps: 500, from: 5, route: 'login', group: 'bot' },
    ],
    checks: [served([0, 30], critical, 99.5), goodput([9, 30], 200, 90), latencyMs([10, 30], critical, 99, 250)],
  },
  'path-scan': {
    about: 'a scan of paths that never repeat, each a 404 that costs 50 ms',
    seconds: 30,
    service: { workers: 10, serviceMs: { item: 50, missing: 50 }, statuses: { missing: 404 } },
    traffic: [
      { ...critical, rps: 20 },
      { ...interactive, ...strangers, rps: 500, from: 5, route: 'missing', randomPaths: true, group: 'bot' },
    ],
    checks: [served([0, 30], critical, 99.5), goodput([9, 30], 200, 90), latencyMs([10, 30], critical, 99, 250)],
  },
}
