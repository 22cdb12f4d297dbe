import { RouteStats } from '../../src/shedding/measure/route-stats.ts'
import { Shedding } from '../../src/shedding/shedding.ts'
import { VirtualClock } from '../../src/virtual-clock.ts'
import { seededRandom } from '../support/random.ts'

export const fixed = (slots: number) => ({ concurrency: { min: slots, max: slots } })

/** The part of a policy that shedding reads. Each upstream's URL follows from its name. */
export function policyOf(upstreams: Record<string, object>, shadow = false) {
  const entries = Object.entries(upstreams).map(([name, settings]) => [
    name,
    { urls: [`http://${name}`], concurrency: { min: 1, max: Infinity }, shared: true, timeoutMs: 30_000, ...settings },
  ])
  return { upstreams: new Map(entries), endpoints: [{ name: 'item' }], shedding: { shadow } }
}

export function sheddingFor(upstreams: Record<string, object>, clock = new VirtualClock()) {
  const events = []
  const shedding = new Shedding({ clock, random: seededRandom(1), onEvent: (event) => events.push(event) })
  shedding.configure(policyOf(upstreams))
  return { shedding, clock, events }
}

export function workOf(
  priority = 'interactive',
  { caller = 'someone', upstream = 'default', cost = 1, path = '/item' } = {},
) {
  return {
    priority,
    caller: { id: caller },
    endpoint: { name: 'item', cost },
    upstream: { name: upstream },
    method: 'GET',
    segments: path.split('/').slice(1),
  }
}

/** A route whose baseline the leader trusts. */
export function routeOf(key: string, meanMs: number, spread = 0.1) {
  const route = new RouteStats(key, 0, 0)
  Object.assign(route.baseline, { meanMs, spread, weight: 1000 })
  return route
}

/** Calls that were sent together and all took as long. */
export function cohortOf(stampMs: number, calls: number, latencyMs: number, rest = {}) {
  const answers = { answered: calls, answeredMs: calls * latencyMs, squaredMs: calls * latencyMs ** 2 }
  return { stampMs, sent: calls, ended: calls, rejected: 0, dropped: 0, droppedMs: 0, ...answers, ...rest }
}

/** Gives a route the news of one tick of 50 ms, in which it kept this many workers busy. */
export function keepBusy(route: RouteStats, workers: number, inFlight = workers) {
  const { meanMs } = route.baseline
  Object.assign(route, { inFlight, news: cohortOf(0, (50 * workers) / meanMs, (meanMs * inFlight) / workers || 0) })
}

/** Screens and acquires as an Admission does. `onAnswer` gets the permit or the shed, now or later. */
export function ask(shedding, work, onAnswer) {
  const answer = shedding.screen(work) ?? shedding.acquire(work, onAnswer)
  if (answer.kind !== 'ticket') onAnswer(answer)
  return answer
}

/** Offers `perTick` requests every 10 ms. Each that is admitted takes `latencyMs`. Returns the answers. */
export function offer({ shedding, clock }, { seconds, perTick, latencyMs, work }) {
  const answers = []
  for (let tick = 0; tick < seconds * 100; tick++) {
    for (let index = 0; index < perTick; index++) {
      const each = work(index)
      ask(shedding, each, (answer) => {
        answers.push({ ...each, answer, atMs: clock.nowMs() })
        if (answer.kind === 'permit') clock.after(latencyMs, () => answer.release('answered'))
      })
    }
    clock.advance(10)
  }
  return answers
}
