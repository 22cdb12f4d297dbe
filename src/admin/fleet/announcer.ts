import type { Clock } from '../../clock.ts'
import type { RedisLink } from '../../redis/connection/link.ts'
import type { GatewayPresence, Latencies } from '../../telemetry/reports.ts'
import { FleetBoard } from './fleet-board.ts'

/** Some hosts charge for each command, so a gateway with no news only shows that it is alive. */
const HEARTBEAT_MS = 10_000
/** Latencies change slowly, and a policy may have thousands. */
const LATENCIES_EVERY_MS = 5000

interface Announcement {
  readonly link: RedisLink
  /** The link's outages and losses so far. After another, Redis may no longer hold the announcement. */
  readonly mishaps: number
  readonly presenceJson: string
  readonly atMs: number
  readonly latenciesAtMs: number
}

/** Keeps this gateway's presence in Redis true, with as few writes as that takes. */
export class Announcer {
  readonly #clock: Clock
  #last: Announcement | undefined

  constructor(clock: Clock) {
    this.#clock = clock
  }

  /** Writes only if there is news or a heartbeat is due. Rejects if that fails, and the next call tries again. */
  async announce(link: RedisLink, presence: GatewayPresence, latencies: () => Latencies): Promise<void> {
    const atMs = this.#clock.nowMs()
    const mishaps = link.stats.outages + link.stats.losses
    const presenceJson = JSON.stringify(presence)
    const held = this.#last?.link === link && this.#last.mishaps === mishaps ? this.#last : undefined
    if (held?.presenceJson === presenceJson && atMs - held.atMs < HEARTBEAT_MS) return

    const keepsLatencies = held !== undefined && atMs - held.latenciesAtMs < LATENCIES_EVERY_MS
    // A call that fails may still have run, so what Redis holds is unknown until one succeeds.
    this.#last = undefined
    await new FleetBoard(link, presence.id).announce(presence, keepsLatencies ? undefined : latencies())
    this.#last = { link, mishaps, presenceJson, atMs, latenciesAtMs: keepsLatencies ? held.latenciesAtMs : atMs }
  }
}
