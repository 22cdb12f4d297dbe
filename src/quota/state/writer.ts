import { constants } from 'node:fs'
import { open, rename, rm, writeFile } from 'node:fs/promises'
import { setImmediate as nextTurn } from 'node:timers/promises'
import type { Clock } from '../../clock.ts'
import type { CounterWatcher } from '../counters.ts'
import { encodeLine, HEADER, type SavedEntry, SNAPSHOT_END } from './format.ts'

/** Encoded in one turn of the event loop, in under a millisecond. */
const COUNTERS_PER_LINE = 256
/** Changes are appended until they outgrow the snapshot, or this. */
const MIN_APPENDED_BYTES = 1024 * 1024
const OWNER_ONLY = 0o600

/** The counters that a file holds. */
export interface Contents {
  longIds(nowMs: number): Iterable<readonly number[]>
  entry(id: number, nowMs: number): SavedEntry | undefined
}

/** Keeps a state file up to date at a cost that follows the changes, not the number of counters. */
export class StateWriter implements CounterWatcher {
  readonly #path: string
  readonly #counters: Contents
  readonly #clock: Clock
  #changed = new Set<number>()
  /** How much more may be appended. At zero or less, the next save is a snapshot. */
  #roomBytes = 0

  constructor(path: string, counters: Contents, clock: Clock) {
    this.#path = path
    this.#counters = counters
    this.#clock = clock
  }

  changed(id: number): void {
    this.#changed.add(id)
  }

  removed(): void {
    this.#roomBytes = -Infinity
  }

  /** Calls must not overlap. After one that rejects, the next writes everything. */
  async save(): Promise<void> {
    const changed = this.#changed
    this.#changed = new Set()
    try {
      if (this.#roomBytes <= 0) await this.#writeSnapshot()
      else if (changed.size > 0) await this.#append([...changed])
    } catch (error) {
      this.#roomBytes = 0
      throw error
    }
  }

  /** Leaves one snapshot, in which any later cut shows. */
  compact(): Promise<void> {
    this.#roomBytes = 0
    return this.save()
  }

  async #writeSnapshot(): Promise<void> {
    const temporary = `${this.#path}.new`
    this.#roomBytes = MIN_APPENDED_BYTES
    try {
      await rm(temporary, { force: true })
      await writeFile(temporary, this.#snapshot(), { flag: 'wx', mode: OWNER_ONLY, flush: true })
      await rename(temporary, this.#path)
    } finally {
      await rm(temporary, { force: true })
    }
  }

  async *#snapshot(): AsyncGenerator<string> {
    yield `${HEADER}\n`
    for (const ids of this.#counters.longIds(this.#clock.unixMs())) {
      for (const line of this.#lines(ids)) {
        this.#roomBytes += line.length
        yield line
      }
      await nextTurn()
    }
    yield `${SNAPSHOT_END}\n`
  }

  async #append(ids: readonly number[]): Promise<void> {
    // Never created here: a file that somebody removed must start again with a snapshot.
    const file = await open(this.#path, constants.O_WRONLY | constants.O_APPEND)
    try {
      for (const line of this.#lines(ids)) {
        this.#roomBytes -= line.length
        await file.appendFile(line)
      }
      await file.datasync()
    } finally {
      await file.close()
    }
  }

  *#lines(ids: readonly number[]): Generator<string> {
    for (let first = 0; first < ids.length; first += COUNTERS_PER_LINE) {
      const nowMs = this.#clock.unixMs()
      const some = ids.slice(first, first + COUNTERS_PER_LINE)
      yield encodeLine(some.flatMap((id): SavedEntry | [] => this.#counters.entry(id, nowMs) ?? []))
    }
  }
}
