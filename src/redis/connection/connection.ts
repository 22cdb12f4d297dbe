import { readFileSync } from 'node:fs'
import { setTimeout as sleep } from 'node:timers/promises'
import keySlot from 'cluster-key-slot'
import { Cluster, type Redis } from 'ioredis'
import type { Clock } from '../../clock.ts'
import type { Log } from '../../log.ts'
import type { RedisSettings } from '../../policy/model.ts'
import { type LossWatch, resetsKey, watchForDataLoss, witnessKey } from '../quota/data-loss.ts'
import { Breaker } from './breaker.ts'
import { Causes, CLOSED } from './causes.ts'
import { createClient } from './client.ts'
import { withDeadline } from './deadline.ts'
import { GatheredWrites } from './gathered-writes.ts'
import type { QuotaLink } from './link.ts'

type Argument = string | number | Buffer
type ScriptCommand = (keyCount: number, keys: readonly string[], args: readonly Argument[]) => Promise<unknown>

/** The name of the only server, or of a whole Cluster. */
const WHOLE = 'redis'
const READY_POLL_MS = 5
/** Hash tags near the first and the last slot. */
const FAR_TAGS = ['b', 'a']

const isAboutSlots = ({ message }: Error): boolean => /^(CROSSSLOT|MOVED) /.test(message)

/** Starts connecting, and keeps trying for as long as Redis is away. */
export function connectRedis(settings: RedisSettings, { clock, log }: { clock: Clock; log: Log }): RedisConnection {
  return new RedisConnection(settings, clock, log)
}

export class RedisConnection implements QuotaLink {
  readonly prefix: string
  readonly stats = { calls: 0, failures: 0, outages: 0, losses: 0 }
  onResets?: (resets: readonly string[]) => void
  readonly #settings: RedisSettings
  readonly #clock: Clock
  readonly #log: Log
  #client: Redis | Cluster
  #cluster: Cluster | undefined
  #writes: GatheredWrites | undefined
  /** Whether one call may name keys of different slots. Until that is known, none does. */
  #mixesSlots: boolean | undefined
  readonly #causes = new Causes()
  readonly #whole: Breaker
  /** By address. A slot that fails over moves to another address, and so to a closed breaker. */
  readonly #shards = new Map<string, Breaker>()
  /** A key that each server was last asked for. Probing beside it reaches that server, under the same ACL pattern. */
  readonly #lastKeys = new Map<string, string>()
  readonly #lossWatch: LossWatch
  #openBreakers = 0
  #closed = false

  constructor(settings: RedisSettings, clock: Clock, log: Log) {
    this.prefix = settings.prefix
    this.#settings = settings
    this.#clock = clock
    this.#log = log
    this.#whole = this.#newBreaker(WHOLE)
    const lost = (): void => {
      this.stats.losses++
      log.error({}, 'Redis has lost its data: the long quotas that this gateway knows are put back')
    }
    this.#lossWatch = watchForDataLoss(clock, this.#readWitness, lost, (resets): void => this.onResets?.(resets))
    this.#client = this.#connect(settings)
  }

  get available(): boolean {
    return this.#connected && this.#openBreakers === 0
  }

  slotOf(key: string): number {
    return this.#mixesSlots ? 0 : keySlot(key)
  }

  reaches(slot: number): boolean {
    if (!this.#connected || this.#whole.isOpen) return false
    return this.#openBreakers === 0 || !this.#shards.get(this.#serverOf(slot))?.isOpen
  }

  run(script: string, keys: readonly string[], args: readonly (string | number)[]): Promise<unknown> {
    return this.#call(script, '', keys, args)
  }

  runBinary(script: string, keys: readonly string[], args: readonly Argument[]): Promise<unknown> {
    return this.#call(script, 'Buffer', keys, args)
  }

  async waitUntilReady(timeoutMs: number): Promise<boolean> {
    const deadline = AbortSignal.timeout(timeoutMs)
    const isReady = (): boolean => this.available && this.#mixesSlots !== undefined
    while (!isReady() && !this.#closed && !deadline.aborted) await sleep(READY_POLL_MS)
    return this.available
  }

  async close(): Promise<void> {
    this.#closed = true
    for (const breaker of [this.#whole, ...this.#shards.values()]) breaker.stop()
    this.#lossWatch.cancel()
    this.#client.disconnect()
  }

  #connect(settings: RedisSettings): Redis | Cluster {
    const client = createClient(settings, this.#log)
    this.#cluster = client instanceof Cluster ? client : undefined
    this.#writes = this.#cluster && new GatheredWrites(this.#cluster)
    if (this.#cluster) this.#mixesSlots = false
    const fail = (error: Error): void => {
      if (client !== this.#client || this.#closed) return
      const cause = this.#whole.isOpen && this.#causes.later(error)
      if (cause) this.#log.warn({ server: WHOLE, cause }, 'Redis is still unavailable')
      this.#whole.open(error)
    }
    client.on('error', fail)
    client.on('close', (): void => {
      if (!this.#whole.isOpen) fail(CLOSED)
    })
    client.on('ready', (): void => {
      if (!this.#cluster) void this.#learnSlots()
      this.#lossWatch.check()
    })
    return client
  }

  /** One address may stand for many slots, as on ElastiCache Serverless, or be one node of a Cluster. */
  async #learnSlots(): Promise<void> {
    const keys = FAR_TAGS.map((tag): string => `${this.prefix}:q1:{${tag}}`)
    const mixes = await this.#send('slots', '', keys, []).then(
      (): boolean | undefined => true,
      (error: Error): boolean | undefined => (error.name === 'ReplyError' ? false : undefined),
    )
    if (mixes === false)
      await Promise.allSettled(keys.map((key): Promise<unknown> => this.#send('slots', '', [key], [])))
    if (this.#cluster) return
    if (mixes === undefined && this.#connected) return this.#learnSlots()
    this.#mixesSlots = mixes
  }

  /** An error about slots shows what kind of server this is, and says nothing of its health. */
  readonly #adaptTo = (error: Error): void => {
    const { topology } = this.#settings
    if (!isAboutSlots(error) || this.#cluster || this.#closed) return
    if (this.#mixesSlots) this.#mixesSlots = false
    if (!error.message.startsWith('MOVED') || topology.kind !== 'standalone') return
    const single = this.#client
    this.#client = this.#connect({ ...this.#settings, topology: { kind: 'cluster', urls: [topology.url] } })
    single.disconnect()
    this.#log.info({}, 'Redis is a Cluster, so the gateway connects to each of its shards')
  }

  get #connected(): boolean {
    return this.#client.status === 'ready' && !this.#closed
  }

  #serverOf(slot: number): string {
    return this.#cluster?.slots[slot]?.[0] ?? WHOLE
  }

  async #call(
    script: string,
    form: '' | 'Buffer',
    keys: readonly string[],
    args: readonly Argument[],
  ): Promise<unknown> {
    const key = keys[0] ?? ''
    const slot = this.slotOf(key)
    if (!this.reaches(slot)) throw new Error('Redis is unavailable')
    const server = this.#serverOf(slot)
    const breaker = server === WHOLE ? this.#whole : this.#shardBreaker(server)
    this.stats.calls++
    if (script === 'quota') this.#lossWatch.checkSoon()
    try {
      const reply = await this.#send(script, form, keys, args)
      breaker.succeeded(script)
      return reply
    } catch (thrown) {
      const error = thrown as Error
      this.stats.failures++
      if (!breaker.isOpen) this.#lastKeys.set(server, key)
      if (error.name !== 'ReplyError') breaker.failed(script, error)
      // A server that refuses writes still answers refusals, so a run of failures might never form.
      // Another script's error is no reason to stop counting.
      else if (script === 'quota' && !isAboutSlots(error)) breaker.open(error)
      // The error carries the command and its arguments, which have no place in a log.
      throw new Error(error.message)
    }
  }

  #send(script: string, form: '' | 'Buffer', keys: readonly string[], args: readonly Argument[]): Promise<unknown> {
    const name = `lua/${script}`
    if (!(name in this.#client)) {
      this.#client.defineCommand(name, { lua: readFileSync(new URL(`../../../${name}.lua`, import.meta.url), 'utf8') })
    }
    const command: ScriptCommand = Reflect.get(this.#client, name + form)
    this.#writes?.begin()
    const reply = command.call(this.#client, keys.length, keys, args)
    reply.catch(this.#adaptTo)
    return withDeadline(reply, this.#settings.timeoutMs, this.#clock)
  }

  readonly #readWitness = async (args: readonly Argument[]): Promise<unknown> => {
    const key = witnessKey(this.prefix)
    if (!this.reaches(this.slotOf(key))) throw new Error('Redis is unavailable')
    return this.#send('witness', '', [key, resetsKey(this.prefix)], args)
  }

  #shardBreaker(server: string): Breaker {
    let breaker = this.#shards.get(server)
    if (!breaker) {
      breaker = this.#newBreaker(server)
      if (this.#closed) breaker.stop()
      this.#shards.set(server, breaker)
    }
    return breaker
  }

  #newBreaker(server: string): Breaker {
    return new Breaker(this.#clock, {
      probe: (): Promise<unknown> => this.#probe(server),
      opened: (error): void => {
        const cause = this.#causes.first(error)
        this.#openBreakers++
        this.stats.outages++
        this.#log.error({ server, cause }, 'Redis is unavailable: each gateway now limits by itself')
      },
      closed: (outageMs): void => {
        this.#openBreakers--
        this.#lossWatch.check()
        this.#log.info({ server, outageMs: Math.round(outageMs) }, 'Redis is back: counting is exact again')
      },
    })
  }

  async #probe(server: string): Promise<void> {
    if (!this.#connected) throw new Error('Redis is not connected')
    // A Cluster that is connected again is left to its shards' breakers.
    if (this.#cluster && server === WHOLE) return
    // Nothing else tells the client that a dead primary has been replaced.
    this.#cluster?.refreshSlotsCache()
    const key = this.#lastKeys.get(server) ?? `${this.prefix}:q1:{probe}`
    await this.#send('probe', '', [`${key}#probe`, `${key}#probe-set`], [])
  }
}
