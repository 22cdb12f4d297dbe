import { PRIORITIES } from '../../src/policy/priority.ts'
import { LEASE_MS } from '../../src/redis/quota/quota-batches.ts'
import { sum } from '../harness/statistics.ts'
import { arrivals, pace, pick } from '../load/arrivals.ts'
import { call, eventStream, type Visit, webSocket } from './clients.ts'
import { EVENT_GAP_MS } from './events.ts'
import { chat, http2Call, unaryCall } from './http2-clients.ts'
import { Book, type Kind, type Result } from './verdicts.ts'

const CALLERS = 200
const SURGE_RPS = 700
/** Patient clients would sit the surge out, and nothing would be shed. */
const SURGE_PATIENCE_MS = 500
const ABORTED_SHARE = 0.08

interface Behaviour extends Kind {
  /** Calls a second. */
  readonly weight: number
  /** About how long it lasts, so that aborts land at every stage of it. */
  readonly lastsMs: number
  start(visit: Visit): Promise<Result>
}

const upTo = (bound: number): number => Math.floor(Math.random() * bound)

function streams(name: string, route: string, weight: number, events: number): Behaviour {
  return { name, weight, lastsMs: events * EVENT_GAP_MS, start: (visit) => eventStream(visit, route, events) }
}

const CLASSES = PRIORITIES.map((name): Behaviour => {
  return { name, weight: 25, lastsMs: 30, isCritical: name === 'critical', start: (visit) => call(visit, name) }
})

const BEHAVIOURS: Behaviour[] = [
  ...CLASSES,
  { name: 'POST', weight: 15, lastsMs: 30, start: (visit) => call(visit, 'upload', upTo(16_000)) },
  { name: 'chunked POST', weight: 5, lastsMs: 130, start: (visit) => call(visit, 'upload', upTo(400_000), true) },
  streams('event stream', 'events', 5, 10),
  streams('stream that outlasts a lease', 'events', 1, (1.1 * LEASE_MS) / EVENT_GAP_MS),
  streams('stream that holds a slot', 'chat', 3, 3),
  { name: 'WebSocket', weight: 5, lastsMs: 900, start: webSocket },
  { name: 'HTTP/2 POST', weight: 10, lastsMs: 30, start: (visit) => http2Call(visit, 1 + upTo(100_000)) },
  { name: 'gRPC call', weight: 15, lastsMs: 30, start: unaryCall },
  { name: 'gRPC stream', weight: 4, lastsMs: 1000, start: chat },
  { name: 'over a rate', weight: 8, lastsMs: 30, isOverLimit: true, start: (visit) => call(visit, 'scarce') },
  { name: 'over a leaky bucket', weight: 6, lastsMs: 900, isOverLimit: true, start: (visit) => call(visit, 'paced') },
  { ...streams('over a concurrency limit', 'narrow', 8, 5), isOverLimit: true },
]

/** Open-loop mixed traffic, each call to either gateway. */
export class Traffic {
  readonly book = new Book(BEHAVIOURS)
  readonly #origins: readonly string[]

  constructor(origins: readonly string[]) {
    this.#origins = origins
  }

  /** Resolves when `stop` has aborted and the last call has ended. */
  async flow(stop: AbortSignal): Promise<void> {
    const rps = sum(BEHAVIOURS.map(({ weight }): number => weight))
    function* untilStopped(): Generator<number> {
      for (const atMs of arrivals([{ seconds: Number.POSITIVE_INFINITY, rps }], Math.random)) {
        if (stop.aborted) return
        yield atMs
      }
    }
    await pace(untilStopped(), () => this.#visit(pick(BEHAVIOURS, Math.random)))
  }

  /** Bulk calls past the service's capacity, so that queues form and calls are shed. */
  async surge(seconds: number): Promise<void> {
    const bulk = CLASSES.at(-1) as Behaviour
    await pace(arrivals([{ seconds, rps: SURGE_RPS }], Math.random), () => this.#visit(bulk, SURGE_PATIENCE_MS))
  }

  async #visit(behaviour: Behaviour, patienceMs?: number): Promise<void> {
    const startMs = performance.now()
    const result = await behaviour.start({
      origin: this.#origins[upTo(this.#origins.length)] as string,
      caller: `caller-${upTo(CALLERS)}`,
      abortAfterMs: Math.random() < ABORTED_SHARE ? upTo(behaviour.lastsMs) : patienceMs,
    })
    this.book.add({ kind: behaviour, result, startMs, endMs: performance.now() })
  }
}
