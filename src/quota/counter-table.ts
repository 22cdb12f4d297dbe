import { type Stored, usedNow } from './arithmetic.ts'
import { type CounterKey, keyOf } from './counter-keys.ts'
import type { State } from './meter.ts'
import type { Shape } from './shape.ts'

/** A row's columns. A row whose id is zero is unused. */
const [ID, SHAPE, USED, MARK, START, UNTIL, SEEN_AT, GROUP, GROUP_REST, SUBJECT] = [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]
const ROW = 10
const ROWS_PER_SET = 16
const SET = ROW * ROWS_PER_SET
const SETS_PER_PAGE = 64
/** At 80 bytes a row, 160 MiB. */
export const DEFAULT_MAX_ROWS = 2 ** 21
/** A counter that has used this share of its size is never evicted. */
const PROTECTED_SHARE = 0.5

export interface Row extends Stored {
  /** When the row may be reused. */
  readonly untilMs: number
  /** When a shared store last told of this counter, by that store's clock. Zero if none has. */
  readonly seenAtMs: number
}

/** Holds the ids whose lowest `depth` bits are the same. */
interface Page {
  readonly rows: Float64Array
  depth: number
}

const newPage = (depth: number): Page => ({ rows: new Float64Array(SETS_PER_PAGE * SET), depth })
const cell = (rows: Float64Array, at: number): number => rows[at] as number
/** From bits that the choice of page leaves alone, so a row keeps its place when its page splits. */
const setOf = (id: number): number => ((id >>> 24) & (SETS_PER_PAGE - 1)) * SET

/**
 * Counters in bounded memory, outside the garbage collector's heap. An id picks one set of 16 rows, so every
 * operation does bounded work and nothing needs sweeping: a row whose counter is full again is simply reused.
 * It grows by splitting one page at a time (extendible hashing), which neither stalls nor leaves garbage.
 *
 * At its largest the table evicts the least used counter of a set. If all of them are protected, newcomers
 * take turns in the set's last row, so they are still served, and limited for as long as they keep it.
 */
export class CounterTable {
  /** By an id's lowest bits. A page that has not yet split appears several times. */
  readonly #directory: Page[]
  /** Each page once, oldest first. */
  readonly #pages = [newPage(0)]
  readonly #shapes: Shape[] = []
  readonly #shapeIndexes = new Map<Shape, number>()

  /** `maxRows` is a power of two, from 1,024. */
  constructor(maxRows = DEFAULT_MAX_ROWS) {
    this.#directory = new Array(maxRows / ROWS_PER_SET / SETS_PER_PAGE).fill(this.#pages[0])
  }

  get(id: number): Row | undefined {
    const { rows } = this.#pageOf(id)
    const row = find(rows, id)
    return row < 0 ? undefined : this.#read(rows, row)
  }

  keyOf(id: number): CounterKey | undefined {
    const { rows } = this.#pageOf(id)
    const row = find(rows, id)
    return row < 0 ? undefined : this.#keyAt(rows, row)
  }

  /** Without `seenAtMs`, a row keeps its own. */
  set(key: CounterKey, shape: Shape, state: State, untilMs: number, nowMs: number, seenAtMs?: number): void {
    let row = find(this.#pageOf(key.id).rows, key.id)
    const isNew = row < 0
    if (isNew) row = this.#vacate(key.id, nowMs)
    const { rows } = this.#pageOf(key.id)
    rows[row + ID] = key.id
    rows[row + SHAPE] = this.#indexOf(shape)
    rows[row + USED] = state.used
    rows[row + MARK] = state.mark
    rows[row + START] = state.startMs
    rows[row + UNTIL] = untilMs
    if (isNew || seenAtMs !== undefined) rows[row + SEEN_AT] = seenAtMs ?? 0
    if (!isNew) return
    rows[row + GROUP] = key.groupId
    rows[row + GROUP_REST] = key.groupRest
    rows[row + SUBJECT] = key.subjectId
  }

  markSeen(id: number, seenAtMs: number): void {
    const { rows } = this.#pageOf(id)
    const row = find(rows, id)
    if (row >= 0) rows[row + SEEN_AT] = seenAtMs
  }

  /**
   * The ids of the live rows whose shape passes, a page at a time. The table may change between pages: a row only
   * ever moves to a newer page, so none is missed.
   */
  *ids(passes: (shape: Shape) => boolean, nowMs: number): Generator<number[]> {
    for (const { rows } of this.#pages) {
      const ids: number[] = []
      for (let row = 0; row < rows.length; row += ROW) {
        if (cell(rows, row + UNTIL) <= nowMs) continue
        if (passes(this.#shapes[cell(rows, row + SHAPE)] as Shape)) ids.push(cell(rows, row + ID))
      }
      yield ids
    }
  }

  /** The keys of these groups' rows, in one pass over the table. */
  keysIn(groupIds: ReadonlySet<number>): CounterKey[] {
    // Most often there is one group, and comparing is far faster than a lookup.
    const sorted = Float64Array.from(groupIds).sort()
    const [least = 0, most = 0] = [sorted[0], sorted.at(-1)]
    const keys: CounterKey[] = []
    for (const { rows } of this.#pages) {
      for (let row = 0; row < rows.length; row += ROW) {
        const groupId = cell(rows, row + GROUP)
        if (groupId >= least && groupId <= most && groupIds.has(groupId)) keys.push(this.#keyAt(rows, row))
      }
    }
    return keys
  }

  remove(id: number): void {
    const { rows } = this.#pageOf(id)
    const row = find(rows, id)
    if (row >= 0) rows.fill(0, row, row + ROW)
  }

  #keyAt(rows: Float64Array, row: number): CounterKey {
    const { name } = this.#shapes[cell(rows, row + SHAPE)] as Shape
    const at = (column: number): number => cell(rows, row + column)
    return keyOf(name, at(ID), at(GROUP), at(GROUP_REST), at(SUBJECT))
  }

  #pageOf(id: number): Page {
    return this.#directory[id & (this.#directory.length - 1)] as Page
  }

  #read(rows: Float64Array, row: number): Row {
    const state = { used: cell(rows, row + USED), mark: cell(rows, row + MARK), startMs: cell(rows, row + START) }
    const shape = this.#shapes[cell(rows, row + SHAPE)] as Shape
    return { shape, state, untilMs: cell(rows, row + UNTIL), seenAtMs: cell(rows, row + SEEN_AT) }
  }

  #indexOf(shape: Shape): number {
    let index = this.#shapeIndexes.get(shape)
    if (index === undefined) {
      index = this.#shapes.push(shape) - 1
      this.#shapeIndexes.set(shape, index)
    }
    return index
  }

  /** Finds a row for a new counter. It may split the counter's page. */
  #vacate(id: number, nowMs: number): number {
    const page = this.#pageOf(id)
    const { rows } = page
    const first = setOf(id)
    const last = first + SET - ROW
    for (let row = first; row < last; row += ROW) if (cell(rows, row + UNTIL) <= nowMs) return row
    if (2 ** page.depth < this.#directory.length) {
      this.#split(page, id)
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

  /** Moves the ids whose next bit is set to a new page. `id` is any that the page holds. */
  #split(page: Page, id: number): void {
    const bit = 2 ** page.depth++
    const sibling = newPage(page.depth)
    this.#pages.push(sibling)
    for (let row = 0; row < page.rows.length; row += ROW) {
      if ((cell(page.rows, row + ID) & bit) === 0) continue
      sibling.rows.set(page.rows.subarray(row, row + ROW), row)
      page.rows.fill(0, row, row + ROW)
    }
    for (let at = (id & (bit - 1)) | bit; at < this.#directory.length; at += 2 * bit) this.#directory[at] = sibling
  }
}

function find(rows: Float64Array, id: number): number {
  const first = setOf(id)
  for (let row = first; row < first + SET; row += ROW) if (rows[row + ID] === id) return row
  return -1
}
