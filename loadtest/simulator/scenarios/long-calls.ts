import { type Checked, goodput, harmAtMost, latencyMs, served, shedAtMost } from '../checks.ts'
import { mix, type ReplicaSettings, type Stream } from '../scenario.ts'
import { AMPLE, bulk, critical, interactive, item, small, strangers } from './parts.ts'

const pollers = { group: 'poller' }
const poll = { ...interactive, ...pollers, route: 'poll' }
/** Each of 200 clients drops its poll after five seconds, and opens another. */
const renewed = { ...poll, connections: 200, callers: 200, pauseMs: 100, timeoutMs: 5000, from: 5 }
const withPolls: ReplicaSettings = { ...small, pollMs: { poll: 4000 } }

export const LONG_CALLS: Record<string, Checked> = {
  'polls-then-overload': {
    about: 'long polls that the policy does not list, before and during an overload',
    seconds: 40,
    unlisted: true,
    service: withPolls,
    traffic: [...mix(100, { to: 20 }), ...mix(400, { from: 20 }), { ...poll, rps: 25, from: 5, timeoutMs: 10_000 }],
    checks: [
      served([0, 20], {}, 99.8),
      served([20, 40], critical, 99.5),
      goodput([24, 40], 200, 90, item),
      latencyMs([26, 40], critical, 99, 250),
    ],
  },
  'polls-go-quiet': {
    about: 'polls that used to return in 20 ms start to wait for seconds, on a service with ample room',
    seconds: 30,
    service: { workers: AMPLE, serviceMs: { item: 20 }, pollMs: { poll: 20 } },
    serviceEvents: [{ at: 8, service: { pollMs: { poll: 6000 } } }],
    traffic: [...mix(50), { ...poll, rps: 30, timeoutMs: 15_000 }],
    checks: [served([0, 30], item, 99.8), served([0, 30], pollers, 99.5)],
  },
  'polls-together': {
    about: '400 long polls arrive at once, twice, on a route that the policy does not list',
    seconds: 25,
    unlisted: true,
    service: withPolls,
    traffic: [
      ...mix(100),
      ...[5, 15].map((from): Stream => ({ ...poll, ...strangers, burst: 400, from, timeoutMs: 12_000 })),
    ],
    checks: [served([0, 25], item, 99.8), served([0, 25], pollers, 99.5)],
  },
  'polls-renewed': {
    about: 'clients drop and renew long polls, of which fewer than half are answered in time',
    seconds: 30,
    unlisted: true,
    service: { ...small, pollMs: { poll: 6000 } },
    traffic: [...mix(100), renewed],
    checks: [served([0, 30], item, 99.8), shedAtMost([0, 30], pollers, 0.5), harmAtMost([0, 30], pollers, 6)],
  },
  'polls-unanswered': {
    about: 'clients drop and renew long polls that are never answered',
    seconds: 40,
    unlisted: true,
    service: { ...small, pollMs: { poll: Infinity } },
    traffic: [...mix(100), renewed],
    checks: [served([0, 40], item, 99.8), shedAtMost([0, 40], pollers, 0.5)],
  },
  'bulk-polls': {
    about: 'long polls in the lowest class, which use no worker, during an overload',
    seconds: 35,
    service: withPolls,
    traffic: [...mix(100, { to: 12 }), ...mix(400, { from: 12 }), { ...poll, ...bulk, rps: 25, timeoutMs: 10_000 }],
    checks: [served([0, 35], critical, 99.5), goodput([16, 35], 200, 90, item), served([20, 35], pollers, 95)],
  },
  'token-streams': {
    about: 'a model server that batches 64 streams of about 2 s is offered twice its capacity',
    seconds: 50,
    timeoutMs: 5000,
    service: { workers: 64, serviceMs: { chat: 2000 }, sigma: 0.9, batching: true, prefillMs: { chat: 0 } },
    traffic: [...mix(20, { route: 'chat', to: 15 }), ...mix(64, { route: 'chat', from: 15 })],
    checks: [
      served([0, 15], {}, 99.5),
      served([0, 50], critical, 99.5),
      goodput([25, 50], 32, 88),
      latencyMs([25, 50], critical, 99, 700),
    ],
  },
  'long-token-streams': {
    about: 'a model server with room for 128 streams of 10 s goes from 30% of its capacity to four times it',
    seconds: 150,
    timeoutMs: 5000,
    service: { workers: 128, serviceMs: { chat: 10_000 }, sigma: 0.2, batching: true, prefillMs: { chat: 50 } },
    traffic: [...mix(4, { route: 'chat', to: 50 }), ...mix(50, { route: 'chat', from: 50 })],
    checks: [served([0, 50], {}, 99.5), served([0, 150], critical, 99), goodput([70, 150], 12.7, 88)],
  },
  'token-streams-slow': {
    about: 'the streams of a model server at 70% of its capacity start to take three times as long',
    seconds: 200,
    timeoutMs: 10_000,
    service: { workers: 256, serviceMs: { chat: 10_000 }, sigma: 0.2, prefillMs: { chat: 300 } },
    serviceEvents: [{ at: 80, service: { slowBy: 3 } }],
    traffic: mix(17.5, { route: 'chat' }),
    checks: [served([0, 80], {}, 99.5), served([120, 200], critical, 95)],
  },
  'token-streams-prefill': {
    about: 'an overloaded model server that needs 400 ms for its first token even when idle',
    seconds: 90,
    timeoutMs: 5000,
    service: { workers: 64, serviceMs: { chat: 1600 }, sigma: 0.9, batching: true, prefillMs: { chat: 400 } },
    traffic: [...mix(20, { route: 'chat', to: 25 }), ...mix(64, { route: 'chat', from: 25 })],
    checks: [
      served([0, 25], {}, 99.5),
      served([0, 90], critical, 99.5),
      goodput([40, 90], 32, 88),
      latencyMs([40, 90], critical, 99, 1100),
    ],
  },
}
