import { msUntilUsed, type Stored, usedNow } from './arithmetic.ts'
import type { CounterKey } from './counter-keys.ts'
import type { State } from './meter.ts'
import type { Shape } from './shape.ts'

/** A row's columns. A row whose id is zero is unused. */
const [ID, GROUP, SUBJECT, SHAPE, USED, MARK, START, FULL_AT] = [0, 1, 2, 3, 4, 5, 6, 7]
const ROW = 8
const ROWS_PER_SET = 16
const SET = ROW * ROWS_PER_SET
const SETS_PER_PAGE = 64
/** At 64 bytes a row, 128 MiB. */
const DEFAULT_MAX_ROWS = 2 ** 21
/** A counter that has used this share of its size is never evicted. */
const PROTECTED_SHARE = 0.5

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
  readonly #shapes: Shape[] = []
  readonly #shapeIndexes = new Map<Shape, number>()

  /** `maxRows` is a power of two, from 1,024. */
  constructor(maxRows = DEFAULT_MAX_ROWS) {
    this.#directory = new Array(maxRows / ROWS_PER_SET / SETS_PER_PAGE).fill(newPage(0))
  }

  get({ id }: CounterKey): Stored | undefined {
    const { rows } = this.#pageOf(id)
    const row = find(rows, id)
    return row < 0 ? undefined : this.#read(rows, row)
  }

  set(key: CounterKey, shape: Shape, state: State, nowMs: number): void {
    let row = find(this.#pageOf(key.id).rows, key.id)
    if (row < 0) row = this.#vacate(key.id, nowMs)
    const { rows } = this.#pageOf(key.id)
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
    for (const { rows } of new Set(this.#directory)) {
      for (let row = 0; row < rows.length; row += ROW) if (rows[row + GROUP] === groupId) visit(rows, row)
    }
  }

  #pageOf(id: number): Page {
    return this.#directory[id & (this.#directory.length - 1)] as Page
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

  /** Finds a row for a new counter. It may split the counter's page. */
  #vacate(id: number, nowMs: number): number {
    const page = this.#pageOf(id)
    const { rows } = page
    const first = setOf(id)
    const last = first + SET - ROW
    for (let row = first; row < last; row += ROW) if (cell(rows, row + FULL_AT) <= nowMs) return row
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
