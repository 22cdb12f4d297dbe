import { randomBytes } from 'node:crypto'
import { existsSync } from 'node:fs'
import { mkdir, readdir, rm } from 'node:fs/promises'
import { basename, dirname, join } from 'node:path'
import { type Clock, every, type Timer } from '../../clock.ts'
import type { Log } from '../../log.ts'
import { present, spend, usedNow } from '../../quota/arithmetic.ts'
import type { Ledger } from '../../quota/ledger.ts'
import { decodeLine, type SavedEntry } from '../../quota/state/format.ts'
import { StateLock } from '../../quota/state/lock.ts'
import type { Place } from '../../quota/state/place.ts'
import { readLines, setAside } from '../../quota/state/read.ts'
import { SAVE_EVERY_MS } from '../../quota/state/state-file.ts'
import { type Contents, StateWriter } from '../../quota/state/writer.ts'
import type { Arrears } from './arrears.ts'

/** A gateway may stop after its successor has started. */
const LOOK_EVERY_MS = 5000
const SUFFIX = /\.owed-[\da-f]{12}$/

/**
 * Keeps a gateway's arrears on disk for as long as it has any, and takes over those that stopped gateways have left.
 * Each gateway has a file of its own, which is moved and never copied, so that nothing is charged twice.
 */
export class ArrearsFile {
  readonly #place: Place
  readonly #ledger: Ledger
  readonly #arrears: Arrears
  readonly #clock: Clock
  readonly #log: Log
  #held: { readonly path: string; readonly lock: StateLock; readonly writer: StateWriter } | undefined
  #lookedAtMs = -Infinity
  #problem: string | undefined
  #working: Promise<void> | undefined
  #timer: Timer | undefined

  constructor(place: Place, ledger: Ledger, arrears: Arrears, { clock, log }: { clock: Clock; log: Log }) {
    this.#place = place
    this.#ledger = ledger
    this.#arrears = arrears
    this.#clock = clock
    this.#log = log
  }

  async open(): Promise<void> {
    await this.save()
    this.#timer = every(this.#clock, SAVE_EVERY_MS, (): void => void this.save())
  }

  /** Joins the save that is under way, if one is. It never rejects. */
  save(): Promise<void> {
    this.#working ??= this.#attempt(async (): Promise<void> => {
      await this.#write()
      if (this.#clock.nowMs() - this.#lookedAtMs >= LOOK_EVERY_MS) await this.#takeOverAll()
    }).finally((): void => {
      this.#working = undefined
    })
    return this.#working
  }

  /** Leaves the arrears to another gateway, or else keeps them in this one and removes the file. */
  async close(arrears: 'leave' | 'keep' = 'leave'): Promise<void> {
    this.#timer?.cancel()
    await this.#working
    await this.#attempt((): Promise<void> => (arrears === 'leave' ? this.#write() : this.#remove()))
    await this.#attempt((): Promise<void> => this.#letGo())
  }

  async #write(): Promise<void> {
    if (this.#held && !(await this.#held.lock.renew())) {
      // This process stood still for so long that another took it for dead.
      this.#arrears.doubt()
      await this.#remove()
    }
    if (this.#arrears.size === 0) return this.#remove()
    if (!this.#held) {
      const path = `${this.#place.stem()}.owed-${randomBytes(6).toString('hex')}`
      await mkdir(dirname(path), { recursive: true, mode: 0o700 })
      const lock = new StateLock(path)
      await lock.acquire()
      this.#held = { path, lock, writer: new StateWriter(path, this.#contents, this.#clock) }
      this.#arrears.watcher = this.#held.writer
    }
    await this.#held.writer.save()
    this.#problem = undefined
  }

  readonly #contents: Contents = {
    longIds: (): number[][] => [this.#arrears.ids()],
    entry: (id, nowMs): SavedEntry | undefined => {
      const { counters } = this.#ledger
      const entry = counters.entry(id, nowMs)
      const { owed = 0, unsure = 0, chargedAtMs = 0 } = this.#arrears.get(id) ?? {}
      return entry && { ...entry, arrear: [owed, unsure, chargedAtMs, counters.get(id)?.seenAtMs ?? 0] }
    },
  }

  async #takeOverAll(): Promise<void> {
    this.#lookedAtMs = this.#clock.nowMs()
    const stem = this.#place.stem()
    // A folder that cannot be read has nothing to give, and is reported when there is something to write.
    for (const name of await readdir(dirname(stem)).catch((): string[] => [])) {
      if (!SUFFIX.test(name) || name.replace(SUFFIX, '') !== basename(stem)) continue
      const path = join(dirname(stem), name)
      const lock = new StateLock(path)
      if (await lock.acquire()) await this.#takeOver(path).finally((): Promise<void> => lock.release())
    }
  }

  async #takeOver(path: string): Promise<void> {
    if (!existsSync(path)) return
    const latest = new Map<number, SavedEntry>()
    const damage = await readLines(path, (line): boolean => {
      const entries = decodeLine(line, this.#ledger.keys)
      for (const entry of entries ?? []) latest.set(entry.key.id, entry)
      return entries !== undefined
    })
    // Of two gateways that have read it, only one can remove it.
    await (damage ? setAside(path, damage, this.#clock.unixMs(), this.#log) : rm(path))
    for (const entry of latest.values()) this.#add(entry, Math.floor(this.#clock.unixMs()))
    await this.#write()
  }

  #add(entry: SavedEntry, nowMs: number): void {
    const { counters } = this.#ledger
    const { key, shape, arrear: [savedOwed, unsure, chargedAtMs, seenAtMs] = [0, 0, 0, 0] } = entry
    // What has since come back is not owed.
    const owed = Math.min(savedOwed, usedNow(entry, nowMs))
    if (owed === 0 && unsure === 0) return
    const own = counters.get(key.id)
    const ownUsed = own ? usedNow({ shape, state: present(own, shape, nowMs) }, nowMs) : 0
    const used = Math.max(usedNow(entry, nowMs), ownUsed, Math.min(ownUsed + owed, shape.size))
    const state = spend(shape, present(entry, shape, nowMs), used - usedNow(entry, nowMs), nowMs)
    counters.put({ ...entry, state }, nowMs)
    if (!own) counters.markSeen(key.id, seenAtMs)
    this.#arrears.add(entry, 'owed', owed, chargedAtMs)
    this.#arrears.add(entry, 'unsure', unsure, chargedAtMs)
  }

  async #remove(): Promise<void> {
    if (this.#held) await rm(this.#held.path, { force: true })
    await this.#letGo()
  }

  async #letGo(): Promise<void> {
    const held = this.#held
    this.#held = undefined
    this.#arrears.watcher = undefined
    await held?.lock.release()
  }

  async #attempt(work: () => Promise<void>): Promise<void> {
    try {
      await work()
    } catch (error) {
      const { code, message: cause } = error as NodeJS.ErrnoException
      // The message names a file, which is another at each try.
      if ((code ?? cause) !== this.#problem) {
        const path = this.#place.name
        this.#log.warn({ path, cause }, 'the state file cannot be written, so a stop would lose what is owed to Redis')
      }
      this.#problem = code ?? cause
    }
  }
}
