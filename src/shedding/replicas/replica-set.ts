import type { Clock } from '../../clock.ts'
import { sum } from '../average.ts'
import type { Route } from '../measure/route.ts'
import type { Reason, ReplicaState, ReplicaStatus } from '../status.ts'
import { CALLS, PACING, REPLICAS } from '../tuning.ts'
import type { Outcome, ReplicaCall } from '../work.ts'
import { type Kind, ReplicaHealth } from './replica-health.ts'
import { replicaForSession } from './session-choice.ts'

/** How one route does on the replicas that are in use. */
interface RouteRecord {
  /** The mean logarithm of its latency. Undefined until it has been answered. */
  logMs: number | undefined
  /** The share of its calls that each replica fails. */
  readonly failures: WeakMap<ReplicaHealth, number>
}

interface Attempt {
  readonly replica: ReplicaHealth
  /** Undefined when there is no sibling to compare with. */
  readonly record: RouteRecord | undefined
  readonly kind: Kind
  readonly sentMs: number
  readonly crowded: boolean
  /** Each replica has other sessions, whose long polls and heavy calls say nothing of its speed. */
  readonly inSession: boolean
}

type OnChange = (url: string, state: ReplicaState, reason: Reason) => void

const SLOW_LOG = Math.log(REPLICAS.slowness)

function isSound({ state, streak }: ReplicaHealth): boolean {
  return state !== 'ejected' && streak >= REPLICAS.soundStreak
}

/** Chooses among one upstream's replicas, judging each against its siblings on the same routes. */
export class ReplicaSet {
  urls: readonly string[] = []
  #replicas: ReplicaHealth[] = []
  readonly #records = new WeakMap<Route, RouteRecord>()
  readonly #clock: Clock
  readonly #onChange: OnChange
  #turn = 0

  constructor(clock: Clock, onChange: OnChange) {
    this.#clock = clock
    this.#onChange = onChange
  }

  configure(urls: readonly string[]): void {
    const kept = new Map(this.#replicas.map((replica): [string, ReplicaHealth] => [replica.url, replica]))
    const state = urls.some((url): boolean => kept.has(url)) ? 'warming' : 'healthy'
    this.urls = urls
    this.#replicas = [...new Set(urls)].map(
      (url): ReplicaHealth => kept.get(url) ?? new ReplicaHealth(url, state, this.#clock.nowMs()),
    )
  }

  /** `urls` are all that fail their health check. */
  setUnwell(urls: ReadonlySet<string>): void {
    for (const replica of this.#replicas) {
      replica.unwell = urls.has(replica.url)
      if (replica.unwell && replica.state !== 'ejected') {
        this.#eject(replica, 'quick', 'check-failed')
        replica.ejectedByCheck = true
      } else if (!replica.unwell && replica.ejectedByCheck) this.#enter(replica, 'warming', 'check-cleared')
    }
  }

  isInUse(url: string): boolean {
    return this.#replicas.some((replica): boolean => replica.url === url && replica.state !== 'ejected')
  }

  status(): ReplicaStatus[] {
    const best = this.#bestLogSlowness()
    return this.#replicas.map(({ url, state, inFlight, logSlowness }): ReplicaStatus => {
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
    const critical = route?.rank === 0
    const inSession = ranked !== undefined
    const replica = inSession
      ? replicaForSession(
          this.#replicas,
          ranked,
          (lost) => avoid === undefined && lost.isRested(kind, critical, sentMs),
        )
      : this.#choose(bottleneckId, kind, critical, avoid, sentMs)
    replica.countInFlight(bottleneckId, 1)
    replica.countSent(sentMs)
    if (!inSession) replica.expectAnswer(kind, usualMs, sentMs)
    let [judged, ended] = [false, false]
    let timedFromMs: number | undefined = sentMs
    const judge = (outcome: Outcome): void => {
      const untimed = timedFromMs === undefined && (outcome === 'answered' || outcome === 'abandoned')
      const attempt = { replica, record, kind, crowded, inSession, sentMs: timedFromMs ?? this.#clock.nowMs() }
      if (!judged) this.#judge(attempt, untimed ? 'unmeasured' : outcome)
      judged = true
    }
    return {
      url: replica.url,
      firstByte: (): void => judge('answered'),
      uploadBegan(): void {
        timedFromMs = undefined
        replica.breakSilence(kind)
      },
      uploadEnded: (): void => {
        timedFromMs = this.#clock.nowMs()
      },
      end(outcome): Outcome {
        if (!ended) replica.countInFlight(bottleneckId, -1)
        ended = true
        judge(outcome)
        const ownFault = replica.strikes > 0 && (outcome === 'failed' || outcome === 'rejected')
        return replica.state === 'ejected' || ownFault ? 'unmeasured' : outcome
      },
    }
  }

  /** The least loaded, taking turns on a tie. One that has had no call for its rest is tried, lest it never recover. */
  #choose(
    bottleneckId: number,
    kind: Kind,
    critical: boolean,
    avoid: string | undefined,
    nowMs: number,
  ): ReplicaHealth {
    const replicas = this.#replicas
    const bestLogSlowness = this.#bestLogSlowness()
    this.#turn = (this.#turn + 1) % replicas.length
    let best = replicas[this.#turn] as ReplicaHealth
    let leastLoad = Infinity
    for (let offset = 0; offset < replicas.length; offset++) {
      const replica = replicas[(this.#turn + offset) % replicas.length] as ReplicaHealth
      const weight = replica.weight(bestLogSlowness, nowMs)
      replica.passedOver++
      if (weight > 1 && avoid === undefined && replica.isRested(kind, critical, nowMs)) return replica
      const load =
        weight * (replica.url === avoid ? Number.MAX_SAFE_INTEGER : (replica.inFlight.get(bottleneckId) ?? 0) + 1)
      if (load < leastLoad) [best, leastLoad] = [replica, load]
    }
    return best
  }

  #judge(attempt: Attempt, outcome: Outcome): void {
    const { replica, record, kind, sentMs } = attempt
    const responded = outcome === 'answered' || outcome === 'failed' || outcome === 'rejected'
    const logMs = Math.log(this.#clock.nowMs() - sentMs + PACING.minLatencyMs)
    const logSlowness = logMs - (record?.logMs ?? logMs)
    replica.unreachable = outcome === 'unreachable'
    if (responded || outcome === 'unmeasured') replica.breakSilence(kind)
    if (replica.unreachable) this.#eject(replica, kind, 'unreachable')
    // A client that left early says nothing of the replica.
    if (!responded && (outcome === 'unmeasured' || replica.unreachable || logSlowness < SLOW_LOG)) return

    const failed = outcome !== 'answered'
    replica.failedInARow = failed ? replica.failedInARow + 1 : 0
    const siblingFailures = this.#least(replica, (sibling): number => record?.failures.get(sibling) ?? 0)
    if (replica.state === 'ejected') {
      if (sentMs < replica.sinceMs || replica.unwell) return
      if (!failed && logSlowness < SLOW_LOG) this.#enter(replica, record ? 'warming' : 'healthy', 'trial-passed')
      else if (siblingFailures > 0.5) this.#enter(replica, 'healthy', 'no-better-replica')
    } else if (record) {
      const failures = record.failures.get(replica) ?? 0
      record.failures.set(replica, failures + (REPLICAS.step / 2) * (Number(failed) - failures))
      if (!failed) record.logMs = logMs - (1 - REPLICAS.step) * logSlowness
      // A quick failure counts as a slow answer, or the replica that fails most would look the least loaded.
      const failureLog = siblingFailures < failures ? SLOW_LOG : 0
      const ownLog = attempt.inSession && !failed ? 0 : logSlowness
      replica.countEnded(failed, siblingFailures, failed && responded ? failureLog : ownLog, attempt.crowded)
      this.#reconsider(attempt, responded, !failed && logSlowness < SLOW_LOG)
    }
  }

  #reconsider({ replica, kind, sentMs }: Attempt, responded: boolean, prompt: boolean): void {
    const warm = this.#clock.nowMs() - replica.sinceMs > REPLICAS.warmUpMs
    const struckOut = replica.strikes >= REPLICAS.strikes && this.#replicas.some(isSound)
    if (struckOut) this.#eject(replica, kind, responded ? 'failing' : 'silent')
    else if (replica.logSlowness - this.#bestLogSlowness() > SLOW_LOG) this.#eject(replica, kind, 'slow')
    else if (replica.state === 'warming' && warm && prompt) this.#enter(replica, 'healthy', 'warmed-up')
    // Silence counts only once a sibling has answered a later call, so a pause of all ejects none.
    for (const sibling of prompt ? this.#replicas : [])
      if (sibling.silence[kind].dueMs < sentMs) this.#eject(sibling, kind, 'silent')
  }

  #eject(replica: ReplicaHealth, kind: Kind, reason: Reason): void {
    if (replica.state === 'ejected') return
    replica.faultKind = kind
    this.#enter(replica, 'ejected', reason)
  }

  #enter(replica: ReplicaHealth, state: ReplicaState, reason: Reason): void {
    replica.enter(
      state,
      this.#least(replica, ({ logSlowness }): number => logSlowness),
      this.#clock.nowMs(),
    )
    // A call can outlive its replica's place in the upstream.
    if (this.#replicas.includes(replica)) this.#onChange(replica.url, state, reason)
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
