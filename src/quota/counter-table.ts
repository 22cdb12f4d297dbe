import { msUntilUsed, type Stored, usedNow } from './arithmetic.ts'
import type { CounterKey } from './counter-keys.ts'
import type { State } from './meter.ts'
import type { Shape } from './shape.ts'

/** A row's columns. A row whose id is zero is unused. */
const [ID, GROUP, SUBJECT, SHAPE, USED, MARK, START, FULL_AT] = [0, 1, 2, 3, 4, 5, 6, 7]
const ROW = 8
const ROWS_PER_SET = 16
const SET = ROW * ROWS_PER_SET
/** Shards grow one at a time, so that growing never stalls the event loop. */
const SHARD_BITS = 8
const SHARDS = 2 ** SHARD_BITS
/** At 64 bytes a row, 128 MiB. */
const DEFAULT_MAX_ROWS = 2 ** 21
/** A counter that has used this share of its size is never evicted. */
const PROTECTED_SHARE = 0.5

const cell = (rows: Float64Array, at: number): number => rows[at] as number
const setOf = (rows: Float64Array, id: number): number => ((id >>> SHARD_BITS) & (rows.length / SET - 1)) * SET

/**
 * Counters in bounded memory, outside the garbage collector's heap. An id picks one set of 16 rows, so every
 * operation does bounded work and nothing needs sweeping: a row whose counter is full again is simply reused.
 *
 * At its largest the table evicts the least used counter of a set. If all of them are protected, newcomers
 * take turns in the set's last row, so they are still served, and limited for as long as they keep it.
 */
export class CounterTable {
  readonly #shards = Array.from({ length: SHARDS }, (): Float64Array => new Float64Array(SET))
  readonly #maxShardLength: number
  readonly #shapes: Shape[] = []
  readonly #shapeIndexes = new Map<Shape, number>()

  constructor(maxRows = DEFAULT_MAX_ROWS) {
    this.#maxShardLength = (maxRows / SHARDS) * ROW
  }

  get({ id }: CounterKey): Stored | undefined {
    const rows = this.#shardOf(id)
    const row = find(rows, id)
    return row < 0 ? undefined : this.#read(rows, row)
  }

  set(key: CounterKey, shape: Shape, state: State, nowMs: number): void {
    let row = find(this.#shardOf(key.id), key.id)
    if (row < 0) row = this.#vacate(key.id, nowMs)
    const rows = this.#shardOf(key.id)
    rows[row + ID] = key.id
    rows[row + GROUP] = key.groupId
    rows[row + SUBJECT] = key.subjectId
    rows[row + SHAPE] = this.#indexOf(shape)
    rows[row + USED] = state.used
    rows[row + MARK] = state.mark
    rows[row + START] = state.startMs
    rows[row + FULL_AT] = nowMs + msUntilUsed(shape, state, 0, nowMs)
  }

  list(groupId: number): (Stored & { id: number; subjectId: number })[] {
    const found: (Stored & { id: number; subjectId: number })[] = []
    this.#eachRowOf(groupId, (rows, row): void => {
      found.push({ ...this.#read(rows, row), id: cell(rows, row + ID), subjectId: cell(rows, row + SUBJECT) })
    })
    return found
  }

  remove(groupId: number): void {
    this.#eachRowOf(groupId, (rows, row): void => {
      rows.fill(0, row, row + ROW)
    })
  }

  #eachRowOf(groupId: number, visit: (rows: Float64Array, row: number) => void): void {
    for (const rows of this.#shards) {
      for (let row = 0; row < rows.length; row += ROW) if (rows[row + GROUP] === groupId) visit(rows, row)
    }
  }

  #shardOf(id: number): Float64Array {
    return this.#shards[id & (SHARDS - 1)] as Float64Array
  }

  #read(rows: Float64Array, row: number): Stored {
    const state = { used: cell(rows, row + USED), mark: cell(rows, row + MARK), startMs: cell(rows, row + START) }
    return { shape: this.#shapes[cell(rows, row + SHAPE)] as Shape, state }
  }

  #indexOf(shape: Shape): number {
    let index = this.#shapeIndexes.get(shape)
    if (index === undefined) {
      index = this.#shapes.push(shape) - 1
      this.#shapeIndexes.set(shape, index)
    }
    return index
  }

  /** Finds a row for a new counter. It may replace the counter's shard with a larger one. */
  #vacate(id: number, nowMs: number): number {
    const rows = this.#shardOf(id)
    const first = setOf(rows, id)
    const last = first + SET - ROW
    for (let row = first; row < last; row += ROW) if (cell(rows, row + FULL_AT) <= nowMs) return row
    if (rows.length < this.#maxShardLength) {
      this.#shards[id & (SHARDS - 1)] = doubled(rows)
      return this.#vacate(id, nowMs)
    }

    let victim = last
    let leastShare = PROTECTED_SHARE
    for (let row = first; row < last; row += ROW) {
      const stored = this.#read(rows, row)
      const share = usedNow(stored, nowMs) / stored.shape.size
      if (share < leastShare) {
        victim = row
        leastShare = share
      }
    }
    return victim
  }
}

function find(rows: Float64Array, id: number): number {
  const first = setOf(rows, id)
  for (let row = first; row < first + SET; row += ROW) if (rows[row + ID] === id) return row
  return -1
}

function doubled(rows: Float64Array): Float64Array {
  const larger = new Float64Array(rows.length * 2)
  for (let row = 0; row < rows.length; row += ROW) {
    const id = cell(rows, row + ID)
    if (id === 0) continue
    let target = setOf(larger, id)
    while (larger[target + ID] !== 0) target += ROW
    for (let column = 0; column < ROW; column++) larger[target + column] = cell(rows, row + column)
  }
  return larger
}
