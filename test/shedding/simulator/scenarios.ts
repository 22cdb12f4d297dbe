import { type Checked, goodput, latencyMs, refusalMs, served, shedAtMost, wouldShed } from './checks.ts'
import { mix } from './simulate.ts'

const critical = { priority: 'critical' } as const
const interactive = { priority: 'interactive' } as const
const background = { priority: 'background' } as const
const bulk = { priority: 'bulk' } as const

/** 200 requests a second. Unloaded, its p99 is 96 ms. */
const small = { workers: 10, serviceMs: { item: 50 } }
/** Half of its capacity, then `rps` from the fifth second. */
const stepTo = (rps: number) => [...mix(100, { to: 5 }), ...mix(rps, { from: 5 })]
const backlogOf = (calls: number) => (world) => {
  for (let call = 0; call < calls; call++) world.service.call('item', () => {})
}
const change = (settings) => (world) => world.service.change(settings)

export const ONE_GATEWAY: Record<string, Checked> = {
  'twice capacity': {
    seconds: 35,
    service: small,
    traffic: stepTo(400),
    checks: [
      served([0, 35], critical, 99.9),
      served([5, 35], interactive, 99),
      served([8, 35], bulk, 0, 5),
      goodput([5, 35], 200, 95),
      latencyMs([8, 35], critical, 0.99, 192),
      refusalMs([8, 35], 25),
    ],
  },
  'a little over capacity': {
    seconds: 35,
    service: small,
    traffic: stepTo(260),
    checks: [
      served([0, 35], critical, 99.9),
      served([5, 35], interactive, 99.5),
      served([5, 35], background, 93),
      goodput([5, 35], 200, 95),
    ],
  },
  'ten times capacity at a stroke': {
    seconds: 20,
    service: small,
    traffic: [
      { ...critical, rps: 40 },
      { ...background, rps: 2000, from: 5 },
    ],
    checks: [served([0, 20], critical, 85), served([8, 20], critical, 99.9), goodput([8, 20], 200, 95)],
  },
  'critical alone over capacity': {
    seconds: 30,
    service: small,
    traffic: [...mix(100), { ...critical, rps: 400, from: 5 }],
    checks: [goodput([7, 30], 200, 95), served([8, 30], interactive, 0, 5), latencyMs([8, 30], critical, 0.99, 400)],
  },
  'a start under four times capacity': {
    seconds: 35,
    // New connections and cold code hold up the first calls.
    service: { ...small, frozen: true },
    events: [[0.08, change({ frozen: false })]],
    traffic: mix(800),
    checks: [served([0, 35], critical, 99.5), goodput([5, 35], 200, 93), latencyMs([10, 35], critical, 0.99, 220)],
  },
  'a start before a service that has already collapsed': {
    seconds: 50,
    service: small,
    events: [[0, backlogOf(1000)]],
    traffic: mix(400),
    checks: [served([25, 50], critical, 99.9), goodput([25, 50], 200, 95)],
  },
  'three quarters of the workers lost, then restored': {
    seconds: 40,
    service: { ...small, workers: 40 },
    events: [
      [8, change({ workers: 10 })],
      [26, change({ workers: 40 })],
    ],
    traffic: mix(500),
    checks: [
      served([0, 40], critical, 99.5),
      goodput([10, 26], 200, 93),
      latencyMs([12, 26], critical, 0.99, 192),
      served([29, 40], {}, 99.8),
    ],
  },
  'a slow endpoint that comes to crowd out a fast one': {
    seconds: 40,
    service: { workers: 30, serviceMs: { fast: 5, slow: 300 } },
    traffic: [
      { ...critical, rps: 60, endpoint: 'fast' },
      { ...interactive, rps: 240, endpoint: 'fast' },
      { ...background, rps: 50, endpoint: 'slow', from: 8, to: 20 },
      { ...bulk, rps: 200, endpoint: 'slow', from: 20 },
    ],
    checks: [served([0, 20], {}, 99), served([20, 40], { endpoint: 'fast' }, 99), goodput([22, 40], 395, 96)],
  },
  'twice capacity of fast and slow calls that the policy does not tell apart': {
    seconds: 40,
    service: { workers: 20, serviceMs: { fast: 10, slow: 250 } },
    traffic: [0.5, 1.5].flatMap((load, index) => [
      ...mix(load * 260, { endpoint: 'fast', knownAs: '*', from: 8 * index }),
      ...mix(load * 70, { endpoint: 'slow', knownAs: '*', from: 8 * index }),
    ]),
    checks: [served([0, 40], critical, 99), goodput([12, 40], 330, 90)],
  },
  'twice capacity, most of it from rare slow calls that the policy does not tell apart': {
    seconds: 60,
    timeoutMs: 3000,
    service: { workers: 20, serviceMs: { fast: 10, slow: 1000 } },
    traffic: [0.5, 1.5].flatMap((load, index) => [
      ...mix(load * 650, { endpoint: 'fast', knownAs: '*', from: 8 * index }),
      ...mix(load * 13.5, { endpoint: 'slow', knownAs: '*', from: 8 * index }),
    ]),
    checks: [served([0, 60], critical, 99), goodput([12, 60], 663, 85)],
  },
  'an overloaded database beside a cache that stays fast': {
    seconds: 35,
    service: { workers: 10, serviceMs: { item: 50, page: 2 }, cached: 'page' },
    traffic: [...stepTo(400), { ...interactive, rps: 300, endpoint: 'page' }],
    checks: [served([0, 35], critical, 99.5), served([8, 35], interactive, 99), goodput([8, 35], 500, 95)],
  },
  'a start before a collapsed database, beside a cache that stays fast': {
    seconds: 50,
    service: { workers: 10, serviceMs: { item: 50, page: 2 }, cached: 'page' },
    events: [[0, backlogOf(1000)]],
    traffic: [...mix(400), { ...interactive, rps: 300, endpoint: 'page' }],
    checks: [served([25, 50], critical, 99.5), goodput([25, 50], 500, 95)],
  },
  'one endpoint hangs during an overload': {
    seconds: 35,
    service: { workers: 10, serviceMs: { item: 50, stuck: 50 } },
    events: [[15, change({ serviceMs: { item: 50, stuck: Infinity } })]],
    traffic: [...stepTo(400), { ...interactive, rps: 30, endpoint: 'stuck' }],
    checks: [served([0, 35], critical, 99.5), goodput([18, 35], 200, 90)],
  },
  'a service that slows the more it is given': {
    seconds: 35,
    service: { ...small, thrash: 0.15 },
    traffic: stepTo(400),
    checks: [served([0, 35], critical, 99.9), goodput([8, 35], 200, 85)],
  },
  'a service that shares its CPUs instead of queueing': {
    seconds: 35,
    service: { ...small, discipline: 'share', sigma: 0.8 },
    traffic: stepTo(400),
    checks: [served([8, 35], critical, 99), goodput([8, 35], 200, 93)],
  },
  'a service that answers 503 when full': {
    seconds: 35,
    service: { workers: 20, serviceMs: { item: 100 }, backlog: 0 },
    traffic: [...mix(80, { to: 5 }), ...mix(400, { from: 5 })],
    checks: [served([8, 35], critical, 98), goodput([8, 35], 200, 85)],
  },
  'a five-second freeze': {
    seconds: 30,
    service: small,
    events: [
      [8, change({ frozen: true })],
      [13, change({ frozen: false })],
    ],
    traffic: mix(140),
    checks: [served([14, 30], critical, 99), served([17, 30], {}, 99.5)],
  },
  'a large service comes back after forty seconds of silence': {
    seconds: 70,
    timeoutMs: 5000,
    service: { workers: 600, serviceMs: { item: 500 }, sigma: 1 },
    events: [
      [10, change({ serviceMs: { item: Infinity } })],
      [50, change({ serviceMs: { item: 500 } })],
    ],
    traffic: mix(600),
    checks: [shedAtMost([56, 70], critical, 0.5), shedAtMost([60, 70], {}, 0.5)],
  },
  'a service comes back with a twentieth of its workers': {
    seconds: 50,
    service: { ...small, workers: 100 },
    events: [
      [5, change({ serviceMs: { item: Infinity } })],
      [25, change({ workers: 5, serviceMs: { item: 50 } })],
    ],
    traffic: mix(600),
    checks: [served([28, 50], critical, 99), goodput([28, 50], 100, 90)],
  },
  'a hundred connections that each wait for an answer': {
    seconds: 20,
    timeoutMs: 10_000,
    service: small,
    traffic: [
      { ...bulk, rps: 50, connections: 100 },
      { ...critical, rps: 20 },
    ],
    checks: [served([0, 20], critical, 100), goodput([2, 20], 200, 95), latencyMs([5, 20], critical, 0.99, 220)],
  },
  'a class that was refused and has gone quiet': {
    seconds: 40,
    service: small,
    concurrency: { min: 2, max: 2 },
    traffic: [
      { ...critical, rps: 200, to: 3 },
      { ...interactive, rps: 16, from: 10 },
    ],
    checks: [served([10, 40], interactive, 99.5)],
  },
  'a fixed semaphore': {
    seconds: 20,
    service: small,
    concurrency: { min: 5, max: 5 },
    traffic: mix(200),
    checks: [served([0, 20], critical, 100), { ...goodput([2, 20], 100, 95), max: 103 }],
  },
  'shadow mode': {
    seconds: 20,
    timeoutMs: 30_000,
    service: small,
    shadow: true,
    traffic: stepTo(400),
    checks: [
      shedAtMost([0, 20], {}, 0),
      wouldShed([0, 5], {}, 0, 0),
      wouldShed([7, 20], critical, 0, 0),
      wouldShed([7, 20], background, 30, 80),
      wouldShed([7, 20], bulk, 95, 100),
    ],
  },
}

export const HARMLESS: Record<string, Checked> = {
  '70% of capacity with widely spread service times': {
    seconds: 35,
    service: { ...small, sigma: 0.8 },
    traffic: mix(140),
    checks: [served([0, 35], {}, 99.8)],
  },
  'a start before a large, slow service': {
    seconds: 20,
    timeoutMs: 3000,
    service: { workers: 600, serviceMs: { item: 500 } },
    traffic: mix(600),
    checks: [served([0, 20], {}, 100)],
  },
  'a start before a large service that is slow to accept connections': {
    seconds: 10,
    timeoutMs: 3000,
    service: { workers: 600, serviceMs: { item: 500 }, acceptMs: 4 },
    traffic: mix(600),
    checks: [shedAtMost([0, 10], {}, 0.2)],
  },
  'a start before a large, slow service with a heavy tail': {
    seconds: 20,
    timeoutMs: 60_000,
    service: { workers: 600, serviceMs: { item: 1000 }, sigma: 1.2 },
    traffic: [{ ...interactive, rps: 300 }],
    checks: [shedAtMost([0, 20], {}, 0.2)],
  },
  'a hundredfold step in load that the service can take': {
    seconds: 20,
    timeoutMs: 3000,
    service: { workers: 600, serviceMs: { item: 500 } },
    traffic: [...mix(6), ...mix(600, { from: 10 })],
    checks: [served([0, 20], {}, 100)],
  },
  'eight times the latency with capacity to spare': {
    seconds: 35,
    service: { workers: 1000, serviceMs: { item: 20 } },
    events: [[8, change({ serviceMs: { item: 160 } })]],
    traffic: mix(300),
    checks: [served([0, 35], critical, 99.9), served([12, 35], {}, 99.9)],
  },
  'one endpoint whose dependency slows': {
    seconds: 35,
    timeoutMs: 3000,
    service: { workers: 1000, serviceMs: { item: 20, report: 20 } },
    events: [[8, change({ serviceMs: { item: 20, report: 600 } })]],
    traffic: [...mix(200), { ...bulk, rps: 100, endpoint: 'report' }],
    checks: [
      served([0, 35], critical, 100),
      served([0, 35], { endpoint: undefined }, 99.5),
      served([14, 35], {}, 99.9),
    ],
  },
  'a shift to slow calls that the policy does not tell apart': {
    seconds: 35,
    service: { workers: 200, serviceMs: { fast: 5, slow: 300 } },
    traffic: [
      { ...interactive, rps: 300, endpoint: 'fast', knownAs: '*' },
      { ...interactive, rps: 150, endpoint: 'slow', knownAs: '*', from: 8 },
    ],
    checks: [served([0, 35], {}, 99), served([12, 35], {}, 99.9)],
  },
  'one endpoint that always answers 503': {
    seconds: 25,
    service: { workers: 30, serviceMs: { item: 50, fast: 1 } },
    events: [[5, change({ faulty: { fast: 1 } })]],
    traffic: [...mix(300), { ...interactive, rps: 100, endpoint: 'fast' }],
    checks: [served([0, 25], { endpoint: undefined }, 99.9)],
  },
  'a fifth of all calls answered 503 at any load': {
    seconds: 40,
    service: { ...small, workers: 30 },
    events: [[5, change({ faulty: { item: 0.2 } })]],
    traffic: mix(300),
    checks: [shedAtMost([0, 40], {}, 0.2)],
  },
  'one endpoint that hangs': {
    seconds: 30,
    timeoutMs: 10_000,
    service: { workers: 30, serviceMs: { item: 50, stuck: 50 } },
    events: [[5, change({ serviceMs: { item: 50, stuck: Infinity } })]],
    traffic: [...mix(200), { ...interactive, rps: 100, endpoint: 'stuck' }],
    checks: [served([0, 30], { endpoint: undefined }, 99.9)],
  },
  'a pause of 300 ms every five seconds': {
    seconds: 40,
    service: { ...small, workers: 30 },
    events: [5, 10, 15, 20, 25, 30, 35].flatMap((second) => [
      [second, change({ frozen: true })],
      [second + 0.3, change({ frozen: false })],
    ]),
    traffic: mix(300),
    checks: [served([0, 40], {}, 99.8)],
  },
}

const users = { ...interactive, rps: 100, group: 'user' }
const flood = { ...interactive, rps: 600, from: 5, group: 'flood', callers: 1 }

export const FAIRNESS: Record<string, Checked> = {
  'one caller floods a class': {
    seconds: 30,
    service: small,
    traffic: [users, flood],
    checks: [served([5, 30], { group: 'user' }, 99), goodput([5, 30], 200, 95)],
  },
  'one caller sends few requests, but costly ones': {
    seconds: 30,
    timeoutMs: 3000,
    service: { workers: 10, serviceMs: { item: 50, search: 500 } },
    traffic: [
      { ...users, callers: 2 },
      { ...flood, rps: 30, endpoint: 'search', cost: 10 },
    ],
    checks: [served([10, 30], { group: 'user' }, 85), served([10, 30], { group: 'flood' }, 20, 50)],
  },
  'one caller sends and disconnects': {
    seconds: 30,
    service: small,
    traffic: [users, { ...flood, timeoutMs: 5 }],
    checks: [served([7, 30], { group: 'user' }, 99.5), latencyMs([10, 30], { group: 'user' }, 0.9, 200)],
  },
  'the flood comes through another gateway': {
    seconds: 30,
    gateways: 2,
    service: small,
    traffic: [
      { ...users, rps: 80, gateway: 0 },
      { ...flood, gateway: 1 },
    ],
    checks: [served([7, 30], { group: 'user' }, 96), goodput([7, 30], 200, 93)],
  },
}

/** 300 requests a second behind three gateways. The first has the important traffic, and the others only bulk. */
const lopsided = {
  seconds: 40,
  gateways: 3,
  service: { workers: 30, serviceMs: { item: 100 } },
  traffic: [
    { ...critical, rps: 60, gateway: 0 },
    { ...interactive, rps: 160, gateway: 0 },
    { ...bulk, rps: 200, from: 5, gateway: 1 },
    { ...bulk, rps: 200, from: 5, gateway: 2 },
  ],
}
const setConnected = (connected: boolean) => (world) => {
  world.fleet.connected = connected
}

export const FLEET: Record<string, Checked> = {
  'important traffic on one gateway and bulk on two': {
    ...lopsided,
    checks: [
      served([5, 40], critical, 99.9),
      served([8, 40], interactive, 99),
      goodput([8, 40], 300, 93),
      latencyMs([10, 40], critical, 0.99, 400),
    ],
  },
  'the leader crashes, and a new gateway joins': {
    ...lopsided,
    traffic: [...mix(150), ...mix(450, { from: 5 })],
    events: [
      [15, ({ fleet }) => fleet.crash(0)],
      [25, ({ fleet }) => fleet.start(3)],
    ],
    checks: [served([5, 40], critical, 99.5), served([8, 40], interactive, 98), goodput([8, 40], 300, 93)],
  },
  'Redis goes during an overload, and comes back': {
    ...lopsided,
    seconds: 120,
    events: [
      [15, setConnected(false)],
      [100, setConnected(true)],
    ],
    checks: [served([5, 120], critical, 99.9), served([8, 120], interactive, 98), goodput([8, 120], 300, 93)],
  },
  'Redis goes before an overload': {
    ...lopsided,
    seconds: 120,
    events: [[2, setConnected(false)]],
    checks: [served([5, 120], critical, 99.9), served([8, 120], interactive, 98), goodput([8, 120], 300, 93)],
  },
  'Redis goes before an overload, under a generous maximum': {
    ...lopsided,
    concurrency: { min: 1, max: 1000 },
    events: [[2, setConnected(false)]],
    checks: [served([5, 40], critical, 99.9), served([8, 40], interactive, 98), goodput([8, 40], 300, 93)],
  },
  'the first gateway to start is in shadow mode': {
    seconds: 30,
    gateways: 0,
    service: small,
    events: [
      [0, ({ fleet }) => fleet.start(0, { shedding: { shadow: true } })],
      [0, ({ fleet }) => fleet.start(1)],
    ],
    traffic: [...mix(20, { gateway: 0 }), ...stepTo(400).map((stream) => ({ ...stream, gateway: 1 }))],
    checks: [served([0, 30], critical, 99.9), goodput([8, 30], 200, 95)],
  },
  'a fixed semaphore for the whole fleet': {
    ...lopsided,
    concurrency: { min: 15, max: 15 },
    checks: [served([2, 40], critical, 99.5), served([8, 40], bulk, 0, 2), { ...goodput([8, 40], 150, 90), max: 105 }],
  },
  'eight gateways before three workers': {
    seconds: 120,
    timeoutMs: 3000,
    gateways: 8,
    service: { workers: 3, serviceMs: { item: 100 } },
    traffic: [...mix(15), ...mix(45, { from: 20 })],
    checks: [served([30, 120], critical, 99), goodput([30, 120], 30, 85)],
  },
}
