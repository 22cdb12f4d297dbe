import type { Clock } from '../../clock.ts'
import type { Route } from '../measure/route.ts'
import type { Reason, ReplicaState, ReplicaStatus } from '../status.ts'
import { CALLS, PACING, REPLICAS } from '../tuning.ts'
import type { Outcome, ReplicaCall } from '../work.ts'
import { ReplicaHealth } from './replica-health.ts'

/** How one route does on the replicas that are in use. */
interface RouteRecord {
  /** Undefined until it has been answered. */
  logMs: number | undefined
  readonly failures: WeakMap<ReplicaHealth, number>
}

/** Each answer moves an average this far, so it rests on about twenty. */
const STEP = 0.05

/** Chooses among one upstream's replicas, judging each against its siblings on the same routes. */
export class ReplicaSet {
  #replicas: ReplicaHealth[] = []
  readonly #records = new WeakMap<Route, RouteRecord>()
  readonly #clock: Clock
  readonly #onChange: (url: string, state: ReplicaState, reason: Reason) => void
  #turn = 0

  constructor(clock: Clock, onChange: (url: string, state: ReplicaState, reason: Reason) => void) {
    this.#clock = clock
    this.#onChange = onChange
  }

  configure(urls: readonly string[]): void {
    const kept = new Map(this.#replicas.map((replica): [string, ReplicaHealth] => [replica.url, replica]))
    const state = urls.some((url): boolean => kept.has(url)) ? 'warming' : 'healthy'
    this.#replicas = [...new Set(urls)].map(
      (url): ReplicaHealth => kept.get(url) ?? new ReplicaHealth(url, state, this.#clock.nowMs()),
    )
  }

  status(): ReplicaStatus[] {
    const best = this.#bestLogSlowness()
    return this.#replicas.map(({ url, state, inFlight, logSlowness }): ReplicaStatus => {
      return {
        url,
        state,
        inFlight: inFlight.quick + inFlight.long,
        slowness: Math.exp(Math.max(0, logSlowness - best)),
      }
    })
  }

  /** `route` is undefined when there is no sibling to compare with. */
  pick(route: Route | undefined, avoid: string | undefined): ReplicaCall {
    const sentMs = this.#clock.nowMs()
    const record = route && this.#recordOf(route)
    const usualMs = Math.exp(record?.logMs ?? Infinity)
    const kind = usualMs < CALLS.longMs ? 'quick' : 'long'
    const replica = this.#choose(kind, route?.rank === 0, avoid, sentMs)
    if (replica.state === 'ejected') replica.restMs = Math.min(REPLICAS.maxRestMs, 2 * replica.restMs)
    replica.pickedMs = sentMs
    replica.inFlight[kind]++
    // One slow call is chance, and three in a row are not.
    if (++replica.unanswered >= 3)
      replica.dueMs = Math.min(replica.dueMs, sentMs + CALLS.minPatienceMs + REPLICAS.slowness * usualMs)
    let [judged, ended] = [false, false]
    const judge = (outcome: Outcome): void => {
      if (!judged) this.#judge(replica, record, outcome, sentMs)
      judged = true
    }
    return {
      url: replica.url,
      firstByte: (): void => judge('answered'),
      end(outcome): Outcome {
        if (!ended) replica.inFlight[kind]--
        ended = true
        judge(outcome)
        return replica.state === 'ejected' || (replica.strikes > 0 && outcome !== 'answered') ? 'unmeasured' : outcome
      },
    }
  }

  /** The least loaded, taking turns on a tie. One that has had no call for its rest is tried, lest it never recover. */
  #choose(kind: 'quick' | 'long', critical: boolean, avoid: string | undefined, nowMs: number): ReplicaHealth {
    const replicas = this.#replicas
    const bestLogSlowness = this.#bestLogSlowness()
    this.#turn = (this.#turn + 1) % replicas.length
    let best = replicas[this.#turn] as ReplicaHealth
    let leastLoad = Infinity
    for (let offset = 0; offset < replicas.length; offset++) {
      const replica = replicas[(this.#turn + offset) % replicas.length] as ReplicaHealth
      const weight = replica.state === 'ejected' ? Infinity : replica.weight(bestLogSlowness, nowMs)
      // A critical call is a trial only when there is no other kind.
      const rested = nowMs - replica.pickedMs >= replica.restMs + (critical ? REPLICAS.maxRestMs : 0)
      if (weight > 1 && rested && avoid === undefined) return replica
      const load = replica.url === avoid ? weight * Number.MAX_SAFE_INTEGER : weight * (replica.inFlight[kind] + 1)
      if (load < leastLoad) [best, leastLoad] = [replica, load]
    }
    return best
  }

  #judge(replica: ReplicaHealth, record: RouteRecord | undefined, outcome: Outcome, sentMs: number): void {
    const nowMs = this.#clock.nowMs()
    if (outcome === 'unreachable') return this.#eject(replica, 'unreachable', nowMs)
    const responded = outcome === 'answered' || outcome === 'failed' || outcome === 'rejected'
    if (responded || outcome === 'unmeasured') [replica.unanswered, replica.dueMs] = [0, Infinity]
    if (!record) {
      if (responded && replica.state === 'ejected') this.#enter(replica, 'healthy', 'trial-passed', nowMs)
      return
    }
    const logMs = Math.log(nowMs - sentMs + PACING.minLatencyMs)
    const logSlowness = logMs - (record.logMs ?? logMs)
    const slow = logSlowness > Math.log(REPLICAS.slowness)
    // A client that left early says nothing of the replica.
    if (outcome === 'unmeasured' || (!responded && !slow)) return
    const failed = outcome !== 'answered'
    const siblingFailures = this.#least(replica, (sibling): number => record.failures.get(sibling) ?? 0)
    if (replica.state === 'ejected') {
      if (sentMs < replica.sinceMs) return
      if (!failed && !slow) this.#enter(replica, 'warming', 'trial-passed', nowMs)
      else if (siblingFailures > 0.5) this.#enter(replica, 'healthy', 'no-better-replica', nowMs)
      return
    }

    const failures = record.failures.get(replica) ?? 0
    record.failures.set(replica, failures + (STEP / 2) * (Number(failed) - failures))
    replica.strikes = Math.max(0, replica.strikes + (failed ? Math.max(-1, 1 - 10 * siblingFailures) : -0.25))
    // A quick failure counts as a slow answer, or the replica that fails most would look the least loaded.
    const countedLog =
      failed && responded ? (siblingFailures < failures ? Math.log(REPLICAS.slowness) : 0) : logSlowness
    replica.logSlowness += STEP * (countedLog - replica.logSlowness)
    if (!failed) record.logMs = logMs - (1 - STEP) * logSlowness

    if (replica.strikes >= REPLICAS.strikes) this.#eject(replica, responded ? 'failing' : 'slow', nowMs)
    else if (replica.logSlowness - this.#bestLogSlowness() > Math.log(REPLICAS.slowness))
      this.#eject(replica, 'slow', nowMs)
    else if (replica.state === 'warming' && nowMs - replica.sinceMs > REPLICAS.warmUpMs)
      this.#enter(replica, 'healthy', 'warmed-up', nowMs)
    if (failed || slow) return
    for (const sibling of this.#replicas) if (sibling.dueMs < sentMs) this.#eject(sibling, 'silent', nowMs)
  }

  #eject(replica: ReplicaHealth, reason: Reason, nowMs: number): void {
    if (replica.state === 'ejected') return
    replica.pickedMs = nowMs
    this.#enter(replica, 'ejected', reason, nowMs)
  }

  #enter(replica: ReplicaHealth, state: ReplicaState, reason: Reason, nowMs: number): void {
    if (replica.state === 'ejected')
      Object.assign(replica, { logSlowness: 0, strikes: 0, unanswered: 0, dueMs: Infinity })
    if (state === 'healthy') replica.restMs = REPLICAS.firstRestMs
    replica.state = state
    replica.sinceMs = nowMs
    this.#onChange(replica.url, state, reason)
  }

  #bestLogSlowness(): number {
    return this.#least(undefined, ({ logSlowness }): number => logSlowness)
  }

  /** Over the replicas in use. Infinity when there is none. */
  #least(except: ReplicaHealth | undefined, measure: (replica: ReplicaHealth) => number): number {
    let least = Infinity
    for (const replica of this.#replicas)
      if (replica !== except && replica.state !== 'ejected') least = Math.min(least, measure(replica))
    return least
  }

  #recordOf(route: Route): RouteRecord {
    let record = this.#records.get(route)
    if (!record) {
      record = { logMs: undefined, failures: new WeakMap() }
      this.#records.set(route, record)
    }
    return record
  }
}
