// Slow calls that take every worker. To the quick routes, that first looks like a pause.
import { type Checked, goodput, served } from '../checks.ts'
import { mix, type Stream } from '../scenario.ts'
import { AMPLE, background, bulk, critical, interactive, item, pauses } from './parts.ts'

const shoppers: Stream[] = [
  { ...critical, rps: 40 },
  { ...interactive, rps: 160 },
]
const report = { route: 'report' }

export const SLOW_ROUTES: Record<string, Checked> = {
  'slow-flood': {
    about: 'a route of 2 s that was never called before is flooded, and takes every worker from the quick one',
    seconds: 70,
    timeoutMs: 6000,
    service: { workers: 40, serviceMs: { item: 8, report: 2000 } },
    traffic: [...shoppers, { ...bulk, ...report, rps: 60, from: 8 }],
    checks: [served([0, 70], item, 98), goodput([25, 70], 19, 85, report)],
  },
  'sudden-slow-flood': {
    about: 'eight times capacity of a new route of 1 s takes every worker before its first answer',
    seconds: 25,
    timeoutMs: 3300,
    service: { workers: 20, serviceMs: { item: 10, report: 1000 }, sigma: 0.5 },
    traffic: [...shoppers, { ...bulk, ...report, rps: 160, from: 8 }],
    checks: [served([0, 25], item, 98)],
  },
  'route-turns-slow': {
    about: 'one route turns twenty times slower, as its dependency does, and takes every worker',
    seconds: 30,
    timeoutMs: 4000,
    service: { workers: 30, serviceMs: { item: 25, report: 50 } },
    serviceEvents: [{ at: 10, service: { serviceMs: { item: 25, report: 1000 } } }],
    traffic: [...mix(100), { ...background, ...report, rps: 100 }],
    checks: [served([0, 30], critical, 98)],
  },
  'long-route-turns-slower': {
    about: 'a route of half a second that uses most of the workers turns four times slower',
    seconds: 35,
    timeoutMs: 2500,
    service: { workers: 100, serviceMs: { item: 10, report: 550 } },
    serviceEvents: [{ at: 15, service: { serviceMs: { item: 10, report: 2200 } } }],
    traffic: [...shoppers, { ...bulk, ...report, rps: 110, timeoutMs: 30_000 }],
    checks: [served([0, 35], critical, 95)],
  },
  'slower-beside-ping': {
    about: 'the main route of a roomy service turns a hundred times slower, while its health check stays quick',
    seconds: 30,
    timeoutMs: 6000,
    service: { workers: AMPLE, serviceMs: { item: 10, ping: 3 } },
    serviceEvents: [{ at: 15, service: { serviceMs: { item: 1000, ping: 3 } } }],
    traffic: [...mix(70), { ...critical, route: 'ping', rps: 30 }],
    checks: [served([0, 30], {}, 99.8)],
  },
  'slow-route-then-pause': {
    about: 'one route of a roomy service turns thirty times slower, and then the service pauses three times',
    seconds: 35,
    timeoutMs: 2000,
    gateways: 2,
    service: { workers: AMPLE, serviceMs: { item: 20, report: 60 } },
    serviceEvents: [{ at: 10, service: { serviceMs: { item: 20, report: 1800 } } }, ...pauses([11.5, 17, 24], 0.5)],
    traffic: [...mix(100), { ...background, ...report, rps: 60, timeoutMs: 9000 }],
    checks: [served([0, 35], {}, 99.5)],
  },
  'pause-as-polls-arrive': {
    about: 'a roomy service pauses just after 375 long polls have arrived',
    seconds: 30,
    timeoutMs: 3000,
    service: { workers: AMPLE, serviceMs: { item: 10 }, pollMs: { poll: 4000 } },
    serviceEvents: pauses([9], 0.4),
    traffic: [...mix(50), { ...interactive, route: 'poll', connections: 375, pauseMs: 50, from: 8, timeoutMs: 15_000 }],
    checks: [served([0, 30], {}, 99.8)],
  },
}
