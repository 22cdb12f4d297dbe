// Services whose own latency changes. Only one that is also full should be held back.
import { type Checked, goodput, harmAtMost, served, shedAtMost } from '../checks.ts'
import { mix, type ServiceEvent } from '../scenario.ts'
import { AMPLE, critical, item, pauses } from './parts.ts'

export const SLOWDOWNS: Record<string, Checked> = {
  'slower-and-full': {
    about: 'a service at 40% of its capacity turns five times slower, which is twice what it can take',
    seconds: 25,
    timeoutMs: 3000,
    service: { workers: 40, serviceMs: { item: 50 } },
    serviceEvents: [{ at: 8, service: { slowBy: 5 } }],
    traffic: mix(320),
    checks: [served([0, 25], critical, 99.5), goodput([16, 25], 160, 90)],
  },
  'slower-and-uneven': {
    about: 'a roomy service whose latency varies widely turns five times slower, so its quickest answers never stop',
    seconds: 30,
    timeoutMs: 6000,
    service: { workers: AMPLE, serviceMs: { item: 200 }, sigma: 0.7 },
    serviceEvents: [{ at: 12, service: { slowBy: 5 } }],
    traffic: mix(120),
    checks: [harmAtMost([12, 30], {}, 0.5)],
  },
  'gradual-slowdown': {
    about: 'the latency of a roomy service climbs from 100 ms to 1.4 s in ten seconds, as a queue would',
    seconds: 35,
    timeoutMs: 5600,
    service: { workers: AMPLE, serviceMs: { item: 100 }, sigma: 0.2 },
    serviceEvents: Array.from(
      { length: 20 },
      (_, step): ServiceEvent => ({ at: 10 + step / 2, service: { slowBy: 14 ** ((step + 1) / 20) } }),
    ),
    traffic: mix(60),
    checks: [served([0, 35], {}, 99.5)],
  },
  'slower-as-load-grows': {
    about: 'a roomy service turns ten times slower just as its load grows fivefold',
    seconds: 30,
    timeoutMs: 5000,
    service: { workers: AMPLE, serviceMs: { item: 60 }, sigma: 0.5 },
    serviceEvents: [{ at: 12, service: { slowBy: 10 } }],
    traffic: [...mix(20), ...mix(80, { from: 12 })],
    checks: [served([0, 30], {}, 99.5)],
  },
  'busy-route-hangs': {
    about: 'the busiest route of a roomy service hangs, beside a quiet one',
    seconds: 35,
    timeoutMs: 2000,
    service: { workers: AMPLE, serviceMs: { item: 50, report: 70 }, sigma: 0.5 },
    serviceEvents: [{ at: 8, service: { serviceMs: { item: 50, report: Infinity } } }],
    traffic: [...mix(40), ...mix(200, { route: 'report' })],
    checks: [served([0, 35], item, 99.5)],
  },
  'hang-and-pause': {
    about: 'a route with a few calls in each class hangs, and then the whole service pauses',
    seconds: 30,
    timeoutMs: 4000,
    service: { workers: AMPLE, serviceMs: { item: 7, report: 20 } },
    serviceEvents: [{ at: 10, service: { serviceMs: { item: 7, report: Infinity } } }, ...pauses([10.2], 0.5)],
    traffic: [...mix(90), ...mix(20, { route: 'report' })],
    checks: [served([0, 30], item, 95), shedAtMost([0, 30], item, 0)],
  },
  'hang-ends': {
    about: 'a roomy service answers again after twelve seconds, but never the calls that hung',
    seconds: 30,
    timeoutMs: 5000,
    service: { workers: AMPLE, serviceMs: { item: 300 } },
    serviceEvents: [
      { at: 6, service: { serviceMs: { item: Infinity } } },
      { at: 18, service: { serviceMs: { item: 300 } } },
    ],
    traffic: mix(150),
    checks: [served([18, 30], {}, 99.5)],
  },
}
