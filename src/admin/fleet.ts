import { randomBytes } from 'node:crypto'
import { hostname } from 'node:os'
import { FleetBoard } from './fleet-board.ts'
import type { GatewayView } from './gateway-view.ts'
import type { RefusalBook } from './refusal-book.ts'
import { mergeRankings } from './refusal-summary.ts'
import type { CallerRefusals, FleetReport, GatewayPresence, Latencies, RefusedCaller, Scope } from './reports.ts'
import type { Tally } from './tally.ts'
import type { Timeline } from './timeline.ts'

/** Latencies change slowly, and a policy may have thousands. */
const EXCHANGES_PER_LATENCY_POST = 5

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
  readonly #timeline: Timeline
  /** Undefined unless the last exchange succeeded. */
  #others: GatewayPresence[] | undefined
  #exchanges = 0
  #exchanging: Promise<void> | undefined

  constructor(view: GatewayView, tally: Tally, book: RefusalBook, timeline: Timeline) {
    this.#view = view
    this.#tally = tally
    this.#book = book
    this.#timeline = timeline
  }

  /** Tells the others what is new here, and hears who they are. */
  exchange(): void {
    const board = this.#board()
    if (!board) this.#others = undefined
    else {
      this.#exchanging ??= this.#exchangeWith(board).finally((): void => {
        this.#exchanging = undefined
      })
    }
  }

  async leave(): Promise<void> {
    await this.#exchanging
    const board = this.#board()
    // If Redis misses this, the presence expires by itself.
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

  gateways(): FleetReport {
    if (!this.#others) return { ...(this.#view.redis() ? REDIS_AWAY : NO_REDIS), gateways: [this.#presence()] }
    const others = this.#others.toSorted((a, b): number => a.host.localeCompare(b.host) || a.id.localeCompare(b.id))
    return { scope: 'fleet', gateways: [this.#presence(), ...others] }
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

  async #exchangeWith(board: FleetBoard): Promise<void> {
    try {
      const latenciesDue = !this.#others || ++this.#exchanges % EXCHANGES_PER_LATENCY_POST === 0
      this.#others = await board.announce(this.#presence(), latenciesDue ? this.#ownLatencies() : undefined)
      for (const page of this.#book.pages()) await board.share(page)
    } catch {
      // The link logs and counts its own failures.
      this.#others = undefined
    }
  }

  #presence(): GatewayPresence {
    return {
      id: this.#id,
      host: this.#host,
      policyDigest: this.#view.policy().digest,
      lastReloadSucceeded: this.#tally.lastReloadSucceeded,
      ready: this.#view.unreadyReason() === undefined,
      ...this.#timeline.latestRates(),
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
