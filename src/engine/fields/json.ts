import { Fields, looseName, Unreadable, type Wanted } from './fields.ts'

export const MAX_CALLS = 1000
const MAX_DEPTH = 256
/** Of the objects that may hold a wanted field. The members of others are passed over quickly. */
const MAX_NAMES = 100_000

/** Python reads NaN and Infinity. */
const WORD = /-?\d+(?:\.\d+)?(?:[eE][+-]?\d+)?|true|false|null|NaN|-?Infinity/y
const [QUOTE, COMMA, COLON, BACKSLASH] = [34, 44, 58, 92]
const [OPEN_ARRAY, CLOSE_ARRAY, OPEN_OBJECT, CLOSE_OBJECT] = [91, 93, 123, 125]

/** A wanted field that may be at or under the value being read, `step` names along its path. */
interface Trail {
  readonly wanted: Wanted
  readonly step: number
  readonly isNamed: boolean
}

const NONE: readonly Trail[] = []

export interface Batch {
  /** One for each object of a top-level array, or else one. */
  readonly items: readonly Fields[]
  /** How many more calls it may hold. */
  readonly unread: number
}

/** Each item starts as a copy of `shared`. Throws `Unreadable`. */
export function readJson(text: string, wanted: readonly Wanted[], shared: Fields, isNamed: boolean): Batch {
  return new JsonReader(text).batch(
    wanted.map((each): Trail => ({ wanted: each, step: 0, isNamed })),
    shared,
  )
}

/** For text that stands where an object should, as GraphQL's `variables` do in a query string. */
export function readJsonInText(text: string, wanted: Wanted, step: number, fields: Fields): void {
  if (/^\s*\{/.test(text)) new JsonReader(text).whole([{ wanted, step, isNamed: false }], fields)
}

/**
 * Finds the wanted fields of a JSON text in one pass. `JSON.parse` will not do: it hides all but the last of a
 * repeated name, where some services take the first, and it builds a tree of up to thirty times the text's size.
 */
class JsonReader {
  readonly #text: string
  #at = 0
  #names = 0

  constructor(text: string) {
    this.#text = text
  }

  batch(trails: readonly Trail[], shared: Fields): Batch {
    const items: Fields[] = []
    let unread = 0
    const readItem = (): void => {
      const isRead = this.#peek() === OPEN_OBJECT && items.length < MAX_CALLS
      if (isRead) items.push(new Fields(shared))
      // Some services fill a call's fields from an array, by position.
      else unread = this.#peek() === OPEN_OBJECT ? unread + 1 : unread || 1
      this.#value(isRead ? trails : NONE, items.at(-1) ?? shared, 1)
    }
    if (this.#peek() === OPEN_ARRAY)
      for (let has = this.#open(CLOSE_ARRAY); has; has = this.#next(CLOSE_ARRAY)) readItem()
    else readItem()
    this.#expectEnd()
    return { items, unread }
  }

  whole(trails: readonly Trail[], fields: Fields): void {
    this.#value(trails, fields, 1)
    this.#expectEnd()
  }

  #value(trails: readonly Trail[], fields: Fields, depth: number, isItem = false): void {
    if (depth > MAX_DEPTH) throw new Unreadable(`its JSON is nested more than ${MAX_DEPTH} deep`)
    const first = this.#peek()
    const start = this.#at
    if (first === OPEN_OBJECT) this.#object(trails, fields, depth)
    else if (first === OPEN_ARRAY) this.#array(trails, fields, depth)
    else {
      if (first === QUOTE) this.#skipString()
      else this.#skipWord()
      if (trails.length > 0) this.#scalar(trails, fields, start, isItem)
    }
  }

  #scalar(trails: readonly Trail[], fields: Fields, start: number, isItem: boolean): void {
    const word = this.#text.slice(start, this.#at)
    let text = word === 'null' ? '' : word
    if (word.startsWith('"')) text = decode(word)
    else if (/\d[.e]/i.test(word)) text = String(Number(word))
    for (const { wanted, step, isNamed } of trails) {
      if (word === 'null') fields.doubt(wanted)
      if (step === wanted.path.length) fields.add(wanted, text, isNamed)
      else if (isItem) fields.add(wanted, undefined, false)
      else readJsonInText(text, wanted, step, fields)
    }
  }

  #object(trails: readonly Trail[], fields: Fields, depth: number): void {
    for (const { wanted, step, isNamed } of trails)
      if (step === wanted.path.length) fields.add(wanted, undefined, isNamed)
    const entered = trails.length > 0 ? new Set<Trail>() : undefined
    for (let has = this.#open(CLOSE_OBJECT); has; has = this.#next(CLOSE_OBJECT)) {
      if (this.#peek() !== QUOTE) throw invalid()
      const start = this.#at
      this.#skipString()
      const inner = entered ? this.#follow(trails, this.#text.slice(start, this.#at), entered, fields) : NONE
      if (this.#peek() !== COLON) throw invalid()
      this.#at++
      this.#value(inner, fields, depth + 1)
    }
  }

  /** The trails that lead through the member of this name. */
  #follow(trails: readonly Trail[], quoted: string, entered: Set<Trail>, fields: Fields): Trail[] {
    if (++this.#names > MAX_NAMES) throw new Unreadable('its JSON has too many members')
    const name = decode(quoted)
    const loose = looseName(name)
    const inner: Trail[] = []
    for (const trail of trails) {
      const { wanted, step, isNamed } = trail
      if (wanted.looseSteps[step] !== loose) continue
      // A second object of the same name may replace the one that had the field.
      if (entered.has(trail) && step + 1 < wanted.path.length) fields.doubt(wanted)
      entered.add(trail)
      inner.push({ wanted, step: step + 1, isNamed: isNamed && wanted.path[step] === name })
    }
    return inner
  }

  /** A number in a path picks an item. Otherwise each item may stand for the array. */
  #array(trails: readonly Trail[], fields: Fields, depth: number): void {
    for (const { wanted, step, isNamed } of trails) if (step === wanted.path.length) fields.add(wanted, '', isNamed)
    let index = 0
    for (let has = this.#open(CLOSE_ARRAY); has; has = this.#next(CLOSE_ARRAY), index++) {
      if (trails.length > 0 && ++this.#names > MAX_NAMES) throw new Unreadable('its JSON has too many members')
      this.#value(trails.length > 0 ? trailsToItem(trails, index) : NONE, fields, depth + 1, true)
    }
  }

  /** Steps into an object or an array. Returns whether it holds anything. */
  #open(close: number): boolean {
    this.#at++
    if (this.#peek() !== close) return true
    this.#at++
    return false
  }

  #next(close: number): boolean {
    const code = this.#peek()
    this.#at++
    if (code !== COMMA && code !== close) throw invalid()
    return code === COMMA
  }

  /** The next character that is not a space. NaN at the end. */
  #peek(): number {
    let code = this.#text.charCodeAt(this.#at)
    while (code === 32 || code === 10 || code === 13 || code === 9) code = this.#text.charCodeAt(++this.#at)
    return code
  }

  #skipString(): void {
    for (let isEscaped = true; isEscaped; ) {
      this.#at = this.#text.indexOf('"', this.#at + 1)
      if (this.#at < 0) throw invalid()
      isEscaped = false
      for (let before = this.#at - 1; this.#text.charCodeAt(before) === BACKSLASH; before--) isEscaped = !isEscaped
    }
    this.#at++
  }

  #skipWord(): void {
    WORD.lastIndex = this.#at
    if (!WORD.test(this.#text)) throw invalid()
    this.#at = WORD.lastIndex
  }

  #expectEnd(): void {
    if (!Number.isNaN(this.#peek())) throw invalid()
  }
}

function trailsToItem(trails: readonly Trail[], index: number): Trail[] {
  return trails.flatMap((trail): Trail | [] => {
    const name = trail.wanted.path[trail.step] ?? ''
    if (!/^\d+$/.test(name)) return { ...trail, isNamed: false }
    return Number(name) === index ? { ...trail, step: trail.step + 1 } : []
  })
}

function decode(quoted: string): string {
  try {
    return JSON.parse(quoted)
  } catch {
    throw invalid()
  }
}

function invalid(): Unreadable {
  return new Unreadable('it is not valid JSON')
}
