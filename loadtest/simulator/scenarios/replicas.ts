import { type Checked, goodput, harmAtMost, latencyMs, served, shedAtMost } from '../checks.ts'
import { mix, type ReplicaSettings, type Scenario, type ServiceEvent } from '../scenario.ts'
import { critical, small, stepTo } from './parts.ts'

const three = [{}, {}, {}]
/** 100 requests a second. */
const modest = { workers: 10, serviceMs: { item: 100 } }

/** One of three replicas turns bad, and the other two have room for its calls. */
function oneTurns(service: Partial<ReplicaSettings>): Scenario {
  return {
    seconds: 30,
    service: small,
    replicas: three,
    serviceEvents: [{ at: 8, replica: 0, service }],
    traffic: mix(280),
  }
}

export const REPLICAS: Record<string, Checked> = {
  'replica-fails': {
    ...oneTurns({ failing: 1 }),
    about: 'one of three replicas starts to answer 500 without doing any work',
    checks: [served([0, 30], {}, 99), served([10, 30], {}, 99.5)],
  },
  'replica-slows': {
    ...oneTurns({ slowBy: 20 }),
    about: 'one of three replicas needs a second for calls of 50 ms',
    checks: [served([12, 30], {}, 99.5), latencyMs([12, 30], {}, 99, 200)],
  },
  'replica-hangs': {
    ...oneTurns({ frozen: true }),
    about: 'one of three replicas still accepts calls, but never answers',
    checks: [served([12, 30], {}, 99.5), served([12, 30], critical, 99.9)],
  },
  'replica-down': {
    ...oneTurns({ down: true }),
    about: 'one of three replicas stops, and refuses connections',
    checks: [served([0, 30], {}, 99.5), served([9, 30], {}, 99.9)],
  },
  'replica-recovers': {
    about: 'one of three replicas fails for eight seconds, and is needed again ten seconds later',
    seconds: 35,
    service: modest,
    replicas: three,
    serviceEvents: [
      { at: 5, replica: 0, service: { failing: 1 } },
      { at: 13, replica: 0, service: { failing: 0 } },
    ],
    traffic: [...mix(140, { to: 23 }), ...mix(240, { from: 23 })],
    checks: [served([7, 23], {}, 99), served([23, 35], {}, 99.5)],
  },
  'replica-starts-late': {
    about: 'a third replica comes up while the other two are overloaded',
    seconds: 40,
    service: modest,
    replicas: [{ down: true }, {}, {}],
    serviceEvents: [{ at: 15, replica: 0, service: { down: false } }],
    traffic: stepTo(400),
    checks: [served([0, 40], critical, 99.5), goodput([8, 15], 200, 90), goodput([28, 40], 300, 90)],
  },
  'unequal-replicas': {
    about: 'replicas of 4, 8 and 18 workers, at 70% of their capacity and then at 170%',
    seconds: 35,
    service: modest,
    replicas: [{ workers: 4 }, { workers: 8 }, { workers: 18 }],
    traffic: [...mix(210, { to: 15 }), ...mix(510, { from: 15 })],
    checks: [served([0, 15], {}, 99.5), served([0, 35], critical, 99.5), goodput([20, 35], 300, 90)],
  },
  'unequal-speeds': {
    about: 'one of two overloaded replicas has always been half as fast as the other',
    seconds: 35,
    service: small,
    replicas: [{}, { slowBy: 2 }],
    traffic: stepTo(500),
    checks: [served([0, 35], critical, 99.5), goodput([10, 35], 300, 90)],
  },
  'far-replicas': {
    about: 'three large replicas turn ten times slower but have room, and the quick fourth is too small for the load',
    seconds: 30,
    service: { workers: 60, serviceMs: { item: 25 } },
    replicas: [{ workers: 4 }, {}, {}, {}],
    serviceEvents: [1, 2, 3].map((replica): ServiceEvent => ({ at: 10, replica, service: { slowBy: 10 } })),
    traffic: mix(300),
    checks: [served([0, 30], critical, 99.5), served([15, 30], {}, 99.5)],
  },
  'far-replicas-overloaded': {
    about: 'two of three overloaded replicas are eight times slower than the third',
    seconds: 25,
    service: { workers: 5, serviceMs: { item: 60 } },
    replicas: [{}, { slowBy: 8 }, { slowBy: 8 }],
    traffic: [...mix(40), ...mix(160, { from: 6 })],
    checks: [served([0, 25], critical, 99.5), harmAtMost([0, 25], {}, 0)],
  },
  'one-warm-cache': {
    about: 'a small replica answers 90% of its calls from a cache, and its two siblings have none',
    seconds: 25,
    service: { workers: 16, serviceMs: { item: 120 } },
    replicas: [{ workers: 2, cached: { item: 0.9 } }, {}, {}],
    traffic: mix(240),
    checks: [harmAtMost([0, 25], {}, 0.5)],
  },
  'all-replicas-bad': {
    about: 'every replica fails 30% of its calls for a while, and all three are needed for the rest',
    seconds: 30,
    service: modest,
    replicas: three,
    serviceEvents: [
      { at: 8, service: { failing: 0.3 } },
      { at: 20, service: { failing: 0 } },
    ],
    traffic: mix(240),
    checks: [harmAtMost([8, 20], {}, 4), shedAtMost([0, 30], {}, 0.5), served([21, 30], {}, 99.5)],
  },
  'sick-in-overload': {
    about: 'one of three overloaded replicas turns twenty times slower',
    seconds: 35,
    service: modest,
    replicas: three,
    serviceEvents: [{ at: 15, replica: 0, service: { slowBy: 20 } }],
    traffic: stepTo(450),
    checks: [served([0, 15], critical, 99.5), served([19, 35], critical, 99.5), goodput([19, 35], 200, 90)],
  },
  'hang-behind-fleet': {
    about: 'one of two overloaded replicas hangs, and each of eight gateways keeps trying it',
    seconds: 25,
    gateways: 8,
    service: { workers: 4, serviceMs: { item: 20 } },
    replicas: [{}, {}],
    serviceEvents: [{ at: 10, replica: 0, service: { frozen: true } }],
    traffic: stepTo(600),
    checks: [served([15, 25], critical, 99.5), goodput([15, 25], 200, 88)],
  },
  'flaky-but-needed': {
    about: 'one of two replicas fails a fifth of its calls, and the other cannot take them all',
    seconds: 60,
    service: small,
    replicas: [{}, { failing: 0.2 }],
    traffic: mix(340),
    checks: [harmAtMost([0, 60], {}, 3)],
  },
}
