import { existsSync } from 'node:fs'
import { type Clock, every, type Timer } from '../../clock.ts'
import type { Log } from '../../log.ts'
import type { Ledger } from '../ledger.ts'
import type { StateLock } from './lock.ts'
import type { Place } from './place.ts'
import { readStateFile, setAside } from './read.ts'
import { StateWriter } from './writer.ts'

export const SAVE_EVERY_MS = 1000

/** Keeps a ledger's long quotas on disk. Nothing here rejects: a place that fails is a warning, and is tried again. */
export class StateFile {
  readonly #place: Place
  readonly #ledger: Ledger
  readonly #clock: Clock
  readonly #log: Log
  #held: { readonly lock: StateLock; readonly writer: StateWriter } | undefined
  #path: string | undefined
  #hasRead = false
  #problem: string | undefined
  #working: Promise<void> | undefined
  #timer: Timer | undefined

  constructor(place: Place, ledger: Ledger, { clock, log }: { clock: Clock; log: Log }) {
    this.#place = place
    this.#ledger = ledger
    this.#clock = clock
    this.#log = log
  }

  /** Resolves when the file's balances are in the ledger. */
  async open(): Promise<void> {
    await this.#attempt((): Promise<void> => this.#take())
    this.#timer = every(this.#clock, SAVE_EVERY_MS, (): void => void this.save())
  }

  /** Joins the save that is under way, if one is. */
  save(): Promise<void> {
    // A long snapshot must not let the lock lapse.
    if (this.#working) this.#held?.lock.renew().catch((): void => {})
    this.#working ??= this.#attempt((): Promise<void> => this.#write()).finally((): void => {
      this.#working = undefined
    })
    return this.#working
  }

  async close(): Promise<void> {
    this.#timer?.cancel()
    await this.#working
    // The changes go first, in case the process is killed during a long snapshot.
    await this.save()
    await this.#attempt(async (): Promise<void> => this.#held?.writer.compact())
    await this.#attempt((): Promise<void> => this.#letGo())
  }

  async #write(): Promise<void> {
    if (this.#held && !(await this.#held.lock.renew())) await this.#letGo()
    if (!this.#held) await this.#take()
    await this.#held?.writer.save()
    if (this.#problem) this.#log.info({ path: this.#path }, 'the state file is written again')
    this.#problem = undefined
  }

  async #take(): Promise<void> {
    const { path, lock, obstacle } = await this.#place.claim()
    this.#path = path
    if (obstacle) {
      // A holder is most likely the gateway that this one replaces, and its balances are needed now.
      if (!this.#hasRead) await this.#read(path)
      throw obstacle
    }
    let damage: string | undefined
    try {
      damage = await this.#read(path)
      if (damage) await setAside(path, damage, this.#clock.unixMs(), this.#log)
    } catch (error) {
      await lock.release()
      throw error
    }
    this.#held = { lock, writer: new StateWriter(path, this.#ledger.counters, this.#clock) }
    this.#ledger.counters.watcher = this.#held.writer
    // A crash often leaves a torn last line, and until a snapshot another would lose every balance.
    if (damage) await this.#held.writer.save()
  }

  async #read(path: string): Promise<string | undefined> {
    this.#hasRead = true
    return existsSync(path) ? readStateFile(path, this.#ledger, this.#clock.unixMs()) : undefined
  }

  async #letGo(): Promise<void> {
    const held = this.#held
    this.#held = undefined
    this.#ledger.counters.watcher = undefined
    await held?.lock.release()
  }

  async #attempt(work: () => Promise<void>): Promise<void> {
    try {
      await work()
    } catch (error) {
      const cause = (error as Error).message
      const path = this.#path ?? this.#place.name
      if (cause !== this.#problem) {
        this.#log.warn({ path, cause }, 'the state file cannot be written, so a restart would refill long quotas')
      }
      this.#problem = cause
    }
  }
}
