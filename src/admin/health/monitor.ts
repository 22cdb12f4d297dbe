import type { Clock } from '../../clock.ts'
import { PolicyError } from '../../policy/errors.ts'
import type { RedisLink } from '../../redis/connection/link.ts'
import type { GatewayView } from '../../telemetry/gateway-view.ts'
import { standardOutput } from '../../telemetry/logs/log-output.ts'
import type { Incident } from '../../telemetry/reports.ts'
import type { Tally } from '../../telemetry/tally.ts'
import { History } from '../live/history.ts'
import { diagnose, type Facts } from './diagnose.ts'
import type { UpstreamFacts } from './diagnose-upstream.ts'
import { IncidentLog } from './incident-log.ts'
import { Milestones } from './milestones.ts'
import { JUDGED_SAMPLES } from './traffic.ts'

/** These two keep a gateway's presence in Redis small, and back at its usual size soon after an incident. */
const MAX_SHARED = 5
const SHARED_AFTER_END_MS = 15 * 60_000

/** Watches this gateway whether or not a dashboard is open, so that one opened later can say since when. */
export class Monitor {
  readonly history: History
  readonly log = new IncidentLog()
  readonly milestones: Milestones
  readonly #view: GatewayView
  readonly #tally: Tally
  readonly #clock: Clock
  /** At the last look. A reload can bring another link, which counts from zero. */
  readonly #redisStats = new WeakMap<RedisLink, Pick<RedisLink['stats'], 'outages' | 'losses'>>()
  #redisLostUnixMs: number | undefined
  #logDropped: { readonly requests: number; readonly unixMs?: number } = { requests: standardOutput.dropped.requests }

  constructor(view: GatewayView, tally: Tally, clock: Clock) {
    this.#view = view
    this.#tally = tally
    this.#clock = clock
    this.history = new History(tally, clock)
    this.milestones = new Milestones(clock.unixMs())
  }

  /** Call it once a second. */
  look(): void {
    this.history.sample(this.#view.loads())
    const facts = this.#facts()
    this.log.record(diagnose(facts), facts.unixMs)
    this.milestones.record(facts)
  }

  incidentsToShare(): Incident[] {
    const unixMs = this.#clock.unixMs()
    return this.log
      .incidents()
      .filter(({ untilUnixMs = unixMs }): boolean => unixMs - untilUnixMs < SHARED_AFTER_END_MS)
      .slice(0, MAX_SHARED)
      .map((each): Incident => (each.untilUnixMs === undefined ? each : { ...each, detail: undefined }))
  }

  #facts(): Facts {
    const view = this.#view
    const unixMs = this.#clock.unixMs()
    const { lastReloadSucceeded, lastReloadError: error } = this.#tally
    const place = error instanceof PolicyError ? error.problems[0] : undefined
    const { requests } = standardOutput.dropped
    if (requests > this.#logDropped.requests) this.#logDropped = { requests, unixMs }
    return {
      unixMs,
      upstreams: view.shedding(false).map(
        (status): UpstreamFacts => ({
          ...status,
          samples: this.history.latest(status.upstream, JUDGED_SAMPLES),
          failingEndpoints: this.#tally.failingEndpoints.of(status.upstream, view.policy()),
        }),
      ),
      unreadyReason: view.unreadyReason(),
      policyDigest: view.policy().digest,
      failedReload: lastReloadSucceeded ? undefined : { place },
      hasStaleKeyList: view.hasStaleKeyList(),
      logDroppedUnixMs: this.#logDropped.unixMs,
      ...this.#redisFacts(unixMs),
    }
  }

  #redisFacts(unixMs: number): Pick<Facts, 'isRedisAway' | 'redisLostUnixMs'> {
    const link = this.#view.redis()
    if (!link) return { isRedisAway: false, redisLostUnixMs: undefined }
    const { outages = 0, losses = 0 } = this.#redisStats.get(link) ?? {}
    this.#redisStats.set(link, { ...link.stats })
    if (link.stats.losses > losses) this.#redisLostUnixMs = unixMs
    // The count shows an outage that came and went between two looks.
    return { isRedisAway: !link.available || link.stats.outages > outages, redisLostUnixMs: this.#redisLostUnixMs }
  }
}
