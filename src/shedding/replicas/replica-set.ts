import type { Clock } from '../../clock.ts'
import { sum } from '../average.ts'
import type { Route } from '../measure/route.ts'
import type { ReplicaStatus } from '../status.ts'
import { CALLS, REPLICAS, SPAN } from '../tuning.ts'
import type { Outcome, ReplicaCall } from '../work.ts'
import { Ejector, type OnChange, type RouteRecord } from './ejector.ts'
import { type Kind, ReplicaHealth } from './replica-health.ts'
import { replicaForSession } from './session-choice.ts'

/** Chooses among one upstream's replicas, and tells their `Ejector` how each call went. */
export class ReplicaSet {
  urls: readonly string[] = []
  readonly #records = new WeakMap<Route, RouteRecord>()
  readonly #clock: Clock
  readonly #ejector: Ejector
  #turn = 0
  #criticalInARow = 0

  constructor(clock: Clock, onChange: OnChange) {
    this.#clock = clock
    this.#ejector = new Ejector(clock, onChange)
  }

  /** It goes by quartiles, since the slowest and the quickest of many replicas differ by chance. */
  readonly slowReplicasMs = (bottleneckId: number): number | undefined => {
    const [quick, slow] = [this.#ejector.rankedAt(0.25), this.#ejector.rankedAt(0.75)]
    const uneven = quick && slow && slow.logSlowness - quick.logSlowness > Math.log(SPAN.unevenness)
    return uneven ? slow.latencyMs.get(bottleneckId) : undefined
  }

  configure(urls: readonly string[]): void {
    const kept = new Map(this.#ejector.replicas.map((replica): [string, ReplicaHealth] => [replica.url, replica]))
    const state = urls.some((url): boolean => kept.has(url)) ? 'warming' : 'healthy'
    this.urls = urls
    this.#ejector.replicas = [...new Set(urls)].map(
      (url): ReplicaHealth => kept.get(url) ?? new ReplicaHealth(url, state, this.#clock.nowMs()),
    )
  }

  setUnwell(urls: ReadonlySet<string>): void {
    this.#ejector.setUnwell(urls)
  }

  isInUse(url: string): boolean {
    return this.#ejector.replicas.some((replica): boolean => replica.url === url && replica.state !== 'ejected')
  }

  status(): ReplicaStatus[] {
    const best = this.#ejector.bestLogSlowness()
    return this.#ejector.replicas.map(({ url, state, inFlight, logSlowness }): ReplicaStatus => {
      return {
        url,
        state,
        inFlight: sum(inFlight.values(), Number),
        slowness: Math.exp(Math.max(0, logSlowness - best)),
      }
    })
  }

  /** `route` is undefined when there is only one replica. `crowded` says that the service has lately been short of room. */
  pick(route: Route | undefined, avoid: string | undefined, crowded: boolean, ranked?: readonly string[]): ReplicaCall {
    const sentMs = this.#clock.nowMs()
    const record = route && this.#recordOf(route)
    const usualMs = Math.exp(record?.logMs ?? Infinity)
    const kind: Kind = usualMs < CALLS.longMs ? 'quick' : 'long'
    const bottleneckId = route?.bottleneckId ?? 0
    const unloadedMs = route?.unloadedMs ?? 0
    const critical = route?.rank === 0
    this.#criticalInARow = critical ? this.#criticalInARow + 1 : 0
    const inSession = ranked !== undefined
    const replica = inSession
      ? replicaForSession(
          this.#ejector.replicas,
          ranked,
          (lost) => avoid === undefined && lost.isRested(kind, critical, crowded, sentMs),
        )
      : this.#choose(bottleneckId, kind, critical, crowded, avoid, sentMs)
    const isTrial = !inSession && replica.state === 'ejected' && this.#ejector.bestLogSlowness() < Infinity
    replica.countInFlight(bottleneckId, 1)
    replica.countSent(sentMs)
    if (!inSession) replica.expectAnswer(kind, usualMs, sentMs)
    let [judged, ended] = [false, false]
    let timedFromMs: number | undefined = sentMs
    const judge = (outcome: Outcome): void => {
      const untimed = timedFromMs === undefined && (outcome === 'answered' || outcome === 'abandoned')
      const attempt = {
        replica,
        record,
        kind,
        bottleneckId,
        crowded,
        inSession,
        unloadedMs,
        sentMs: timedFromMs ?? this.#clock.nowMs(),
      }
      if (!judged) this.#ejector.judge(attempt, untimed ? 'unmeasured' : outcome)
      judged = true
    }
    return {
      url: replica.url,
      // A call that cannot connect is sent again, to a replica in use.
      slotless: isTrial && !replica.unreachable,
      firstByte: (): void => judge('answered'),
      uploadBegan(): void {
        timedFromMs = undefined
        replica.breakSilence(kind)
      },
      uploadEnded: (): void => {
        timedFromMs = this.#clock.nowMs()
      },
      end: (outcome): Outcome => {
        if (!ended) replica.countInFlight(bottleneckId, -1)
        ended = true
        judge(outcome)
        return this.#ejector.isOwnFault(replica, kind, outcome) ? 'unmeasured' : outcome
      },
    }
  }

  /** The least loaded, taking turns on a tie. One that has had no call for its rest is tried, lest it never recover. */
  #choose(
    bottleneckId: number,
    kind: Kind,
    critical: boolean,
    crowded: boolean,
    avoid: string | undefined,
    nowMs: number,
  ): ReplicaHealth {
    const replicas = this.#ejector.replicas
    const bestLogSlowness = this.#ejector.bestLogSlowness()
    const onlyCritical = this.#criticalInARow >= REPLICAS.criticalRun
    const mayTry = avoid === undefined && (!critical || onlyCritical)
    // Only other classes can fill the slower replicas, so critical calls must do it when there are no others.
    const power = critical && !onlyCritical ? REPLICAS.criticalPower : 1
    this.#turn = (this.#turn + 1) % replicas.length
    let best = replicas[this.#turn] as ReplicaHealth
    let leastLoad = Infinity
    for (let offset = 0; offset < replicas.length; offset++) {
      const replica = replicas[(this.#turn + offset) % replicas.length] as ReplicaHealth
      const weight = replica.weight(bestLogSlowness, nowMs)
      replica.passedOver++
      if (weight > 1 && mayTry && replica.isRested(kind, critical, crowded, nowMs)) return replica
      const load =
        weight ** power *
        (replica.url === avoid ? Number.MAX_SAFE_INTEGER : (replica.inFlight.get(bottleneckId) ?? 0) + 1)
      if (load < leastLoad) [best, leastLoad] = [replica, load]
    }
    return best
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
