import type { Clock } from '../../clock.ts'
import type { Reason, ReplicaState } from '../status.ts'
import { PACING, REPLICAS } from '../tuning.ts'
import type { Outcome } from '../work.ts'
import type { Kind, ReplicaHealth } from './replica-health.ts'

/** How one route does on the replicas that are in use. */
export interface RouteRecord {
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
  readonly bottleneckId: number
  readonly sentMs: number
  /** Its route's baseline. */
  readonly unloadedMs: number
  readonly crowded: boolean
  /** Each replica has other sessions, whose long polls and heavy calls say nothing of its speed. */
  readonly inSession: boolean
}

export type OnChange = (url: string, state: ReplicaState, reason: Reason) => void

const SLOW_LOG = Math.log(REPLICAS.slowness)

function isSound({ state, streak }: ReplicaHealth): boolean {
  return state !== 'ejected' && streak >= REPLICAS.soundStreak
}

/** Ejects one upstream's replicas and brings them back, judging each against its siblings on the same routes. */
export class Ejector {
  replicas: readonly ReplicaHealth[] = []
  readonly #clock: Clock
  readonly #onChange: OnChange

  constructor(clock: Clock, onChange: OnChange) {
    this.#clock = clock
    this.#onChange = onChange
  }

  /** `urls` are all that fail their health check. */
  setUnwell(urls: ReadonlySet<string>): void {
    for (const replica of this.replicas) {
      replica.unwell = urls.has(replica.url)
      if (replica.unwell && replica.state !== 'ejected') {
        this.#eject(replica, 'quick', 'check-failed')
        replica.ejectedByCheck = true
      } else if (!replica.unwell && replica.ejectedByCheck) this.#enter(replica, 'warming', 'check-cleared')
    }
  }

  judge(attempt: Attempt, outcome: Outcome): void {
    const { replica, record, kind, sentMs } = attempt
    const responded = outcome === 'answered' || outcome === 'failed' || outcome === 'rejected'
    const latencyMs = this.#clock.nowMs() - sentMs
    // An answer under the baseline earns nothing, or a replica's cache hits would hide the queue of its misses.
    const logMs = Math.log(Math.max(latencyMs, attempt.unloadedMs) + PACING.minLatencyMs)
    const logSlowness = logMs - (record?.logMs ?? logMs)
    replica.unreachable = outcome === 'unreachable'
    if (responded || outcome === 'unmeasured') replica.breakSilence(kind)
    if (replica.unreachable) this.#eject(replica, kind, 'unreachable')
    if (outcome === 'unmeasured' || replica.unreachable) return
    if (!responded && logSlowness < SLOW_LOG) {
      // A client that left early is no failure, but its call would have taken at least that long.
      if (!attempt.inSession && logSlowness > replica.logSlowness) replica.countSlowness(logSlowness)
      return
    }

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
      if (!failed) replica.countAnswered(attempt.bottleneckId, latencyMs)
      // A quick failure counts as a slow answer, or the replica that fails most would look the least loaded.
      const failureLog = siblingFailures < failures ? SLOW_LOG : 0
      const ownLog = attempt.inSession && !failed ? 0 : logSlowness
      replica.countEnded(failed, siblingFailures, failed && responded ? failureLog : ownLog, attempt.crowded)
      this.#reconsider(attempt, responded, !failed && logSlowness < SLOW_LOG)
    }
  }

  /** Whether a call that has been judged shows the state of its replica, and not that of the service. */
  isOwnFault(replica: ReplicaHealth, kind: Kind, outcome: Outcome): boolean {
    if (replica.state === 'ejected') return true
    if (replica.strikes === 0) return false
    if (outcome === 'failed' || outcome === 'rejected') return true
    // A gateway with a small share takes seconds to eject a replica that hangs.
    return replica.silence[kind].calls > 0 && this.replicas.some(isSound)
  }

  #reconsider({ replica, kind, sentMs }: Attempt, responded: boolean, prompt: boolean): void {
    const warm = this.#clock.nowMs() - replica.sinceMs > replica.warmUpMs
    const struckOut = replica.strikes >= REPLICAS.strikes && this.replicas.some(isSound)
    if (struckOut) this.#eject(replica, kind, responded ? 'failing' : 'silent')
    else if (this.#isSlow(replica)) this.#eject(replica, kind, 'slow')
    else if (replica.state === 'warming' && warm && prompt) this.#enter(replica, 'healthy', 'warmed-up')
    // Silence counts only once a sibling has answered a later call, so a pause of all ejects none.
    for (const sibling of prompt ? this.replicas : [])
      if (sibling.silence[kind].dueMs < sentMs) this.#eject(sibling, kind, 'silent')
  }

  #eject(replica: ReplicaHealth, kind: Kind, reason: Reason): void {
    if (replica.state === 'ejected') return
    replica.faultKind = kind
    replica.paused = reason === 'silent'
    this.#enter(replica, 'ejected', reason)
  }

  #enter(replica: ReplicaHealth, state: ReplicaState, reason: Reason): void {
    replica.enter(
      state,
      this.#least(replica, ({ logSlowness }): number => logSlowness),
      this.#clock.nowMs(),
    )
    // A call can outlive its replica's place in the upstream.
    if (this.replicas.includes(replica)) this.#onChange(replica.url, state, reason)
  }

  bestLogSlowness(): number {
    return this.#least(undefined, ({ logSlowness }): number => logSlowness)
  }

  /** The replica in use at this quantile of slowness. Between two, it is the slower one only above the median. */
  rankedAt(quantile: number): ReplicaHealth | undefined {
    const inUse = this.replicas.filter(({ state }): boolean => state !== 'ejected')
    inUse.sort((a, b): number => a.logSlowness - b.logSlowness)
    const round = quantile > 0.5 ? Math.ceil : Math.floor
    return inUse[round(quantile * (inUse.length - 1))]
  }

  /** Against the median, so a majority is never slow. The best is looked at first, as that takes no sorting. */
  #isSlow({ logSlowness }: ReplicaHealth): boolean {
    if (logSlowness - this.bestLogSlowness() <= SLOW_LOG) return false
    return logSlowness - (this.rankedAt(0.5)?.logSlowness ?? Infinity) > SLOW_LOG
  }

  /** Over the replicas in use. Infinity when there is none. */
  #least(except: ReplicaHealth | undefined, measure: (replica: ReplicaHealth) => number): number {
    let least = Infinity
    for (const replica of this.replicas)
      if (replica !== except && replica.state !== 'ejected') least = Math.min(least, measure(replica))
    return least
  }
}
