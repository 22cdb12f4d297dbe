import { type Checked, goodput, served } from '../checks.ts'
import { mix } from '../scenario.ts'
import { critical } from './parts.ts'

export const REJECTIONS: Record<string, Checked> = {
  'rejects-when-full': {
    about: 'a service that answers 503 when full',
    seconds: 35,
    service: { workers: 20, serviceMs: { item: 100 }, backlog: 0 },
    traffic: [...mix(80, { to: 5 }), ...mix(400, { from: 5 })],
    checks: [served([8, 35], critical, 98), goodput([8, 35], 200, 85)],
  },
  'outage-in-overload': {
    about: 'an overloaded service answers only 503 for twenty seconds, and then has half of its capacity asked of it',
    seconds: 50,
    service: { workers: 50, serviceMs: { item: 250 } },
    serviceEvents: [
      { at: 15, service: { faulty: { item: 1 } } },
      { at: 35, service: { faulty: {} } },
    ],
    traffic: [...mix(100), ...mix(300, { from: 5, to: 35 })],
    checks: [served([36, 50], {}, 99.8)],
  },
  'broken-route-in-overload': {
    about: 'a busy critical route starts to answer only 503 during an overload',
    seconds: 35,
    service: { workers: 50, serviceMs: { item: 250, geo: 250 } },
    serviceEvents: [{ at: 15, service: { faulty: { geo: 1 } } }],
    traffic: [...mix(100), ...mix(300, { from: 5 }), { ...critical, route: 'geo', rps: 80 }],
    checks: [served([18, 35], { ...critical, route: 'item' }, 99.5), goodput([20, 35], 200, 90)],
  },
  'errors-in-overload': {
    about: 'an overloaded service starts to answer 503 to three calls in ten, whatever its load',
    seconds: 50,
    service: { workers: 50, serviceMs: { item: 250 } },
    serviceEvents: [{ at: 15, service: { faulty: { item: 0.3 } } }],
    traffic: [...mix(100), ...mix(400, { from: 5 })],
    checks: [goodput([20, 50], 200, 88)],
  },
  'errors-then-overload': {
    about: 'a service that answers 503 when full has a spell of other 503s, and is overloaded a minute later',
    seconds: 110,
    timeoutMs: 3000,
    service: { workers: 20, serviceMs: { item: 200 }, sigma: 0.5, backlog: 4 },
    serviceEvents: [
      { at: 10, service: { faulty: { item: 0.5 } } },
      { at: 25, service: { faulty: {} } },
    ],
    traffic: [...mix(50), ...mix(120, { from: 85 })],
    checks: [served([90, 110], critical, 95)],
  },
  'rejects-after-loss': {
    about: 'an overloaded service that answers 503 when full loses two thirds of its workers',
    seconds: 50,
    service: { workers: 50, serviceMs: { item: 250 }, backlog: 0 },
    serviceEvents: [{ at: 15, service: { workers: 16 } }],
    traffic: [...mix(100), ...mix(300, { from: 5 })],
    checks: [served([25, 50], critical, 95), goodput([25, 50], 64, 80)],
  },
}
