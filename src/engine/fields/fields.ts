import { type FieldName, foldValue } from '../../policy/matching/condition.ts'

/** The values of the named fields, all together. Folding can make a text 18 times as long. */
const MAX_CHARACTERS = 128 * 1024
/** More than the counters that one request may name. */
const MAX_VALUES = 20

/** Whatever follows this much of a name cannot make it a wanted one. */
export const MAX_NAME_LENGTH = 256

/** Why a body, or a query string, may mean to a service what it does not mean to us. The message is fixed text. */
export class Unreadable extends Error {}

/** A field that a rule asks for. */
export interface Wanted {
  readonly key: string
  readonly path: readonly string[]
  /** Each step of the path, and each of its beginnings, after `looseName`. */
  readonly looseSteps: readonly string[]
  readonly loosePrefixes: readonly string[]
  /** Its value is to be parsed, so it is kept as it is, at any length. */
  readonly isDocument: boolean
}

export interface Value {
  readonly text: string
  readonly folded: string
}

/** All that a request gives one field. Services differ on which of several values counts. */
export interface Field {
  /** Undefined for one that could be anything, such as an object where text was expected. */
  readonly values: readonly (Value | undefined)[]
  /** Whether it is written where, and as, the policy says. Otherwise a service may not see it at all. */
  readonly isNamed: boolean
  /** Whether something else in the request may take it away again. */
  readonly isDoubted: boolean
}

export const ABSENT: Field = { values: [], isNamed: false, isDoubted: false }
export const UNKNOWN: Field = { values: [undefined], isNamed: false, isDoubted: false }

/** Go and ASP.NET ignore a name's case, protobuf its underscores, and PHP reads dots and spaces as underscores. */
export function looseName(name: string): string {
  return name
    .slice(0, MAX_NAME_LENGTH)
    .toUpperCase()
    .toLowerCase()
    .replace(/^\./, '_')
    .replace(/(?!^_)[ .[\]_-]+/g, '')
}

export function wantedAt(key: string, path: readonly string[], isDocument = false): Wanted {
  const loosePrefixes = path.map((_, index): string => looseName(path.slice(0, index + 1).join('.')))
  return { key, path, looseSteps: path.map(looseName), loosePrefixes, isDocument }
}

const wantedByName = new WeakMap<FieldName, Wanted>()

export function wantedFor(field: FieldName): Wanted {
  const { kind, name, key } = field
  const wanted = wantedByName.get(field) ?? wantedAt(key, kind === 'body' ? name.split('.') : [name])
  wantedByName.set(field, wanted)
  return wanted
}

/** The wanted fields of one call, as they are found. */
export class Fields {
  readonly #byKey: Map<string, Field>
  /** Shared with its copies. */
  readonly #budget: { characters: number }

  constructor(original?: Fields) {
    this.#byKey = new Map(original ? original.#byKey : [])
    this.#budget = original ? original.#budget : { characters: MAX_CHARACTERS }
  }

  get(key: string): Field {
    return this.#byKey.get(key) ?? ABSENT
  }

  set(key: string, field: Field): this {
    this.#byKey.set(key, field)
    return this
  }

  add({ key, isDocument }: Wanted, text: string | undefined, isNamed: boolean): void {
    const field = this.get(key)
    if (isDocument && field.values.length === MAX_VALUES) throw new Unreadable('it repeats a field too often')
    if (field.values.length > MAX_VALUES) return
    let value: Value | undefined
    if (text !== undefined && field.values.length < MAX_VALUES)
      value = isDocument ? { text, folded: text } : this.#valueOf(text)
    this.set(key, { ...field, values: [...field.values, value], isNamed: field.isNamed || isNamed })
  }

  doubt({ key }: Wanted): void {
    const field = this.get(key)
    if (!field.isDoubted) this.set(key, { ...field, isDoubted: true })
  }

  #valueOf(written: string): Value | undefined {
    // Bytes that are not UTF-8 are dropped by one service, and are Latin-1 to another.
    if (written.length > this.#budget.characters || written.includes('\ufffd')) return undefined
    this.#budget.characters -= written.length
    // A copy, because a slice would keep the whole body alive.
    const text = structuredClone(written)
    return { text, folded: foldValue(text) }
  }
}
