import { every } from '../../../src/clock.ts'
import type { Priority } from '../../../src/policy/priority.ts'
import { VirtualClock } from '../../../src/virtual-clock.ts'
import { seededRandom } from '../../support/random.ts'
import { Fleet } from './fleet.ts'
import { Service, type ServiceSettings } from './service.ts'

/** Poisson arrivals that never wait for an answer, unless it has `connections`. Times are in seconds. */
export interface Stream {
  priority: Priority
  rps: number
  /** Makes it a closed loop: each connection sends again once answered, `rps` times a second at most. */
  connections?: number
  /** Multiplies `rps` at each moment, by at most 1. */
  shape?: (second: number) => number
  from?: number
  to?: number
  endpoint?: string
  /** What the policy calls the endpoint, if it does not tell it from others. */
  knownAs?: string
  cost?: number
  group?: string
  callers?: number
  gateway?: number
  timeoutMs?: number
}

export interface Scenario {
  seconds: number
  service: ServiceSettings
  traffic: Stream[]
  events?: [second: number, happen: (world: { service: Service; fleet: Fleet }) => void][]
  gateways?: number
  timeoutMs?: number
  concurrency?: { min: number; max: number }
  shadow?: boolean
}

export interface Request {
  stream: Stream
  atMs: number
  result?: 'served' | 'shed' | 'failed' | 'gave-up'
  latencyMs?: number
  wouldShed?: boolean
}

/** The way to the upstream and back. */
const NETWORK_MS = 0.5

/** Plays a scenario through the production shedding code. `watch` is called every 100 virtual ms. */
export function simulate(scenario: Scenario, seed: number, watch?: (world, second: number) => void): Request[] {
  const clock = new VirtualClock()
  const random = seededRandom(seed)
  const service = new Service(scenario.service, clock, random)
  const concurrency = scenario.concurrency ?? { min: 1, max: Infinity }
  const upstreams = new Map([['default', { urls: ['http://service'], concurrency, shared: true }]])
  const fleet = new Fleet({ upstreams, endpoints: [], shedding: { shadow: scenario.shadow ?? false } }, clock, random)
  for (let index = 0; index < (scenario.gateways ?? 1); index++) fleet.start(index)
  for (const [second, happen] of scenario.events ?? []) clock.after(second * 1000, () => happen({ service, fleet }))
  if (watch) every(clock, 100, () => watch({ service, fleet }, clock.nowMs() / 1000))

  const requests: Request[] = []
  const timeoutOf = (stream: Stream) => stream.timeoutMs ?? scenario.timeoutMs ?? 1000

  function send(stream: Stream, onEnd?: () => void) {
    const running = fleet.gateways.filter(Boolean)
    const gateway = fleet.gateways[stream.gateway] ?? running[Math.floor(random() * running.length)]
    const { priority, endpoint = 'item', knownAs = endpoint, cost = 1, group = 'user', callers = 50 } = stream
    const caller = { id: `${group}-${Math.floor(random() * callers)}` }
    const work = { priority, caller, endpoint: { name: knownAs, cost }, upstream: { name: 'default' } }
    const request: Request = { stream, atMs: clock.nowMs(), result: undefined, latencyMs: 0, wouldShed: false }
    requests.push(request)

    let held
    let timeout
    const finish = (result) => {
      if (request.result) return
      request.result = result
      request.latencyMs = clock.nowMs() - request.atMs
      timeout?.cancel()
      onEnd?.()
    }
    const proceed = (answer) => {
      held = answer
      if (answer.kind === 'shed') finish('shed')
      if (answer.kind !== 'permit') return
      request.wouldShed = answer.wouldShed !== undefined
      service.call(endpoint, (status) =>
        clock.after(NETWORK_MS, () => {
          answer.release(status === 200 ? 'served' : 'rejected')
          finish(status === 200 ? 'served' : 'failed')
        }),
      )
    }
    proceed(gateway.screen(work) ?? gateway.acquire(work, proceed))
    if (request.result) return
    timeout = clock.after(timeoutOf(stream), () => {
      finish('gave-up')
      if (held.kind === 'ticket') held.cancel()
      else held.release('abandoned')
    })
  }

  for (const stream of scenario.traffic) {
    const { from = 0, to = scenario.seconds, rps, shape, connections = 0 } = stream
    const gapMs = () => (-1000 * Math.log(1 - random())) / rps
    const arrive = () => {
      const second = clock.nowMs() / 1000
      if (second >= to) return
      if (!shape || random() < shape(second)) send(stream)
      clock.after(gapMs(), arrive)
    }
    const loop = () => {
      if (clock.nowMs() < to * 1000) send(stream, () => clock.after(1000 / rps, loop))
    }
    for (let index = 0; index < connections; index++) clock.after(from * 1000 + index / 10, loop)
    if (connections === 0) clock.after(from * 1000 + gapMs(), arrive)
  }
  clock.advance(scenario.seconds * 1000 + Math.max(...scenario.traffic.map(timeoutOf)))
  return requests
}

/** `rps` split over the classes as a typical API's traffic is. */
export function mix(rps: number, rest: Partial<Stream> = {}): Stream[] {
  return [
    { priority: 'critical', rps: 0.1 * rps, ...rest },
    { priority: 'interactive', rps: 0.25 * rps, ...rest },
    { priority: 'background', rps: 0.35 * rps, ...rest },
    { priority: 'bulk', rps: 0.3 * rps, ...rest },
  ]
}
