import { seededRandom } from '../../support/random.ts'
import { type Checked, goodput, latencyMs, served, shedAtMost } from './checks.ts'
import { mix } from './simulate.ts'

/** More than a small fleet forwards, and it keeps the sweep to seconds. */
const MAX_CAPACITY_RPS = 6000

/**
 * Each story is told in beats and in multiples of capacity, so that it means the same at every scale. A beat is one
 * call's latency, or longer where the service is too small or too fast to show anything in that time.
 */
const STORIES = {
  calm: ({ at, load }) => ({ beats: 200, traffic: load(0.65), checks: [shedAtMost(at(0, 200), {}, 0.2)] }),
  'calm pulses': ({ at, load, pulse }) => ({
    beats: 200,
    traffic: load(0.7, { shape: pulse(20, 0.05) }),
    checks: [shedAtMost(at(0, 200), {}, 0.2)],
  }),
  'slower with room to spare': ({ at, load, slowBy }) => ({
    beats: 500,
    traffic: load(0.15),
    events: [slowBy(4, 100)],
    patience: 4,
    checks: [shedAtMost(at(0, 500), { priority: 'critical' }, 0.5), shedAtMost(at(300, 500), {}, 0.5)],
  }),
  step: ({ load, beat, holds }) => ({
    beats: 300,
    traffic: [...load(0.5), ...load(1.5, { from: 50 * beat })],
    checks: holds(100, 300),
  }),
  'overloaded from the start': ({ load, holds }) => ({ beats: 300, traffic: load(2.5), checks: holds(100, 300) }),
  creep: ({ load, beat, holds }) => ({
    beats: 500,
    traffic: load(1.6, { shape: (second) => 0.35 + (0.65 * second) / (500 * beat) }),
    checks: holds(350, 500),
  }),
  pulses: ({ at, load, pulse }) => ({
    beats: 400,
    traffic: load(2, { shape: pulse(40, 0.25) }),
    checks: [served(at(100, 400), { priority: 'critical' }, 98.5)],
  }),
  'slower under overload': ({ load, slowBy, holds }) => ({
    beats: 600,
    traffic: load(1.2),
    events: [slowBy(2, 150)],
    patience: 2,
    checks: holds(350, 600, 2),
  }),
  'faster under overload': ({ load, slowBy, holds }) => ({
    beats: 300,
    traffic: load(3),
    events: [slowBy(0.5, 120)],
    checks: holds(200, 300, 0.5),
  }),
  'critical over capacity': ({ at, load, beat, capacityRps }) => ({
    beats: 300,
    traffic: [...load(0.5), { priority: 'critical', rps: 1.5 * capacityRps, from: 50 * beat }],
    checks: [goodput(at(100, 300), capacityRps, 85), served(at(100, 300), { priority: 'bulk' }, 0, 10)],
  }),
}

export function generate(seed: number): Checked & { name: string } {
  const random = seededRandom(seed)
  const between = (low: number, high: number) => Math.round(low * (high / low) ** random())
  const workers = between(3, 600)
  const meanMs = between(Math.max(5, (1000 * workers) / MAX_CAPACITY_RPS), 2000)
  const sigma = Math.round(12 * random()) / 10
  const gateways = random() < 0.5 ? 1 : between(2, 8)
  const capacityRps = (1000 * workers) / meanMs
  const beat = Math.max(meanMs * Math.max(1, (10 + 20 * sigma ** 2) / workers), gateways > 1 ? 100 : 40) / 1000
  const at = (from: number, to: number): [number, number] => [from * beat, to * beat]

  const [story, tell] = Object.entries(STORIES)[seed % Object.keys(STORIES).length]
  const {
    beats,
    patience = 1,
    ...told
  } = tell({
    at,
    beat,
    capacityRps,
    load: (multiple: number, rest = {}) => mix(multiple * capacityRps, rest),
    pulse: (beats: number, low: number) => (second: number) => (Math.floor(second / beat / beats) % 2 ? 1 : low),
    slowBy: (factor: number, beats: number) => [
      beats * beat,
      ({ service }) => service.change({ serviceMs: { item: factor * meanMs } }),
    ],
    holds: (from: number, to: number, slowedBy = 1) => [
      served(at(from, to), { priority: 'critical' }, 99),
      goodput(at(from, to), capacityRps / slowedBy, 88),
      latencyMs(at(from, to), { priority: 'critical' }, 0.5, 3.5 * slowedBy * meanMs + 10),
    ],
  })
  // Clients wait a second, or ten latencies, or long enough for all but one in a thousand unloaded calls.
  const timeoutMs = Math.max(1000, patience * meanMs * (8 + Math.max(2, Math.exp(sigma * (3.1 - sigma / 2)))))
  return {
    name: `${story}: ${workers} workers, ${meanMs} ms, spread ${sigma}, ${gateways} gateways`,
    seconds: beats * beat,
    service: { workers, serviceMs: { item: meanMs }, sigma },
    gateways,
    timeoutMs,
    ...told,
  }
}
