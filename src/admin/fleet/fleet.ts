import { randomBytes } from 'node:crypto'
import { hostname } from 'node:os'
import type { Clock } from '../../clock.ts'
import type { RedisLink } from '../../redis/connection/link.ts'
import type { GatewayView } from '../../telemetry/gateway-view.ts'
import type { RefusalBook } from '../../telemetry/refusals/refusal-book.ts'
import { mergeRankings } from '../../telemetry/refusals/refusal-summary.ts'
import type {
  CallerRefusals,
  FleetReport,
  GatewayPresence,
  Latencies,
  RefusedCaller,
  Scope,
} from '../../telemetry/reports.ts'
import type { Tally } from '../../telemetry/tally.ts'
import type { Monitor } from '../health/monitor.ts'
import { Announcer } from './announcer.ts'
import { FleetBoard } from './fleet-board.ts'

const NO_REDIS: Scope = { scope: 'local', note: 'The policy names no Redis, so this covers this gateway only.' }
const REDIS_AWAY: Scope = { scope: 'local', note: 'Redis is unavailable, so this covers this gateway only.' }

type Gathered<Item> = [scope: Scope, items: Item[]]

/** This gateway's knowledge together with the other gateways', or alone when they cannot be reached. */
export class Fleet {
  readonly #id = randomBytes(4).toString('hex')
  readonly #host = hostname()
  readonly #view: GatewayView
  readonly #tally: Tally
  readonly #book: RefusalBook
  readonly #monitor: Monitor
  readonly #announcer: Announcer
  #publishing: Promise<void> | undefined
  #lastPublishFailed = false
  /** The Redis in which this gateway last announced itself. */
  #joined: RedisLink | undefined

  constructor(view: GatewayView, tally: Tally, book: RefusalBook, monitor: Monitor, clock: Clock) {
    this.#view = view
    this.#tally = tally
    this.#book = book
    this.#monitor = monitor
    this.#announcer = new Announcer(clock)
  }

  /** Tells the others what is new here, if anything is. It reads nothing. */
  publish(): void {
    const link = this.#view.redis()
    if (!link && !this.#joined) return
    this.#publishing ??= this.#publishTo(link).finally((): void => {
      this.#publishing = undefined
    })
  }

  async leave(): Promise<void> {
    await this.#publishing
    const board = this.#joined && new FleetBoard(this.#joined, this.#id)
    // If Redis misses this, the others report this gateway as silent.
    if (board) await Promise.allSettled([board.share(this.#book.pages()[1]), board.leave()])
  }

  /** What a successful call to the quota store covers. */
  scope(): Scope {
    return this.#board() ? { scope: 'fleet' } : NO_REDIS
  }

  /** What the state that gateways keep in step covers now, and whose the rest is. */
  standpoint(): Scope & { readonly host: string } {
    const link = this.#view.redis()
    const scope: Scope = !link ? NO_REDIS : link.available ? { scope: 'fleet' } : REDIS_AWAY
    return { ...scope, host: this.#host }
  }

  async gateways(): Promise<FleetReport> {
    // A Redis that refuses writes still answers reads, with a list from which live gateways have expired.
    const board = this.#lastPublishFailed ? undefined : this.#board()
    const others = await board?.othersPresence().catch((): undefined => undefined)
    if (!others) return this.alone()
    others.live.sort((a, b): number => a.host.localeCompare(b.host) || a.id.localeCompare(b.id))
    return { scope: 'fleet', gateways: [this.#presence(), ...others.live], silent: others.silent }
  }

  /** The list of gateways when the others cannot be read. */
  alone(): FleetReport {
    return { ...(this.#view.redis() ? REDIS_AWAY : NO_REDIS), gateways: [this.#presence()], silent: [] }
  }

  async ranking(): Promise<Gathered<RefusedCaller>> {
    const pages = this.#book.pages()
    const [scope, rows] = await this.#gather(
      pages.flatMap((page): RefusedCaller[] => page.ranking()),
      (board): Promise<RefusedCaller[]>[] => pages.map((page): Promise<RefusedCaller[]> => board.othersRankings(page)),
    )
    return [scope, mergeRankings(rows)]
  }

  recordsOf(caller: string): Promise<Gathered<CallerRefusals>> {
    const pages = this.#book.pages()
    return this.#gather(
      pages.flatMap((page): CallerRefusals | [] => page.recordOf(caller) ?? []),
      (board): Promise<CallerRefusals[]>[] =>
        pages.map((page): Promise<CallerRefusals[]> => board.othersRecords(page, caller)),
    )
  }

  latencies(): Promise<Gathered<Latencies[number]>> {
    return this.#gather(this.#ownLatencies(), (board): Promise<Latencies>[] => [board.othersLatencies()])
  }

  async #gather<Item>(own: Item[], ask: (board: FleetBoard) => Promise<Item[]>[]): Promise<Gathered<Item>> {
    const board = this.#board()
    if (!board) return [NO_REDIS, own]
    try {
      return [{ scope: 'fleet' }, own.concat(...(await Promise.all(ask(board))))]
    } catch {
      return [REDIS_AWAY, own]
    }
  }

  async #publishTo(link: RedisLink | undefined): Promise<void> {
    // Without a goodbye, the fleet that a reload takes it from would report it as crashed.
    if (this.#joined && this.#joined !== link)
      await Promise.allSettled([new FleetBoard(this.#joined, this.#id).leave()])
    this.#joined = link
    if (!link) return
    try {
      await this.#announcer.announce(link, this.#presence(), (): Latencies => this.#ownLatencies())
      this.#lastPublishFailed = false
      const board = new FleetBoard(link, this.#id)
      for (const page of this.#book.pages()) await board.share(page)
    } catch {
      // The link logs and counts its own failures.
      this.#lastPublishFailed = true
    }
  }

  #presence(): GatewayPresence {
    return {
      id: this.#id,
      host: this.#host,
      policyDigest: this.#view.policy().digest,
      lastReloadSucceeded: this.#tally.lastReloadSucceeded,
      ready: this.#view.unreadyReason() === undefined,
      ...this.#monitor.history.latestRates(),
      incidents: this.#monitor.incidentsToShare(),
    }
  }

  #ownLatencies(): Latencies {
    return this.#view.loads().flatMap((load): Latencies => [...load.unloadedMs])
  }

  #board(): FleetBoard | undefined {
    const link = this.#view.redis()
    return link && new FleetBoard(link, this.#id)
  }
}
