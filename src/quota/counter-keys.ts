import { hash, randomUUID } from 'node:crypto'
import { LRUCache } from 'lru-cache'
import type { Charge, Selection } from './store.ts'

/** The identity of one counter, free of anything that a client wrote. */
export interface CounterKey {
  readonly limit: string
  /** A digest of the owner, or of the subject when there is no owner. Counters of one group are stored together. */
  readonly group: string
  /** Unique in its group: the limit's name, then `:` and a digest of an owned counter's subject. */
  readonly field: string
  /** Salted, so that nobody can craft keys that crowd a chosen counter out of the local table. */
  readonly id: number
  /** The group's two halves and the subject's digest as numbers, for the local table. The last is zero when there is none. */
  readonly groupId: number
  readonly groupRest: number
  readonly subjectId: number
}

/** Some of one group's counters. */
export interface GroupPart {
  readonly group: string
  /** Undefined for all of them. */
  readonly fields?: readonly string[]
}

const GROUP_DIGITS = 24
/** The most hexadecimal digits that a number holds exactly. */
const ID_DIGITS = 13
const CACHED_TEXTS = 32_768
const CACHED_CHARACTERS = 4_000_000

const digest = (value: unknown): string => hash('sha256', JSON.stringify(value))
const toId = (digits: string): number => Number.parseInt(digits.slice(0, ID_DIGITS), 16)
const toDigits = (id: number, length: number): string => id.toString(16).padStart(length, '0')

export const groupOf = (owner: string | undefined, subject = ''): string =>
  digest(owner ?? [subject]).slice(0, GROUP_DIGITS)
export const groupIdOf = ({ group }: GroupPart): number => toId(group)
const subjectIdOf = (owner: string | undefined, subject: string): number =>
  owner === undefined || subject === '' ? 0 : toId(digest([owner, subject]))
export const subjectDigest = (subjectId: number): string | undefined =>
  subjectId === 0 ? undefined : toDigits(subjectId, ID_DIGITS)
const fieldOf = (limit: string, subjectId: number): string =>
  subjectId === 0 ? limit : `${limit}:${subjectDigest(subjectId)}`

export function partsOf(selection: Selection): GroupPart[] {
  const owned: GroupPart[] = []
  const fieldsByGroup = new Map<string, string[]>()
  for (const each of [selection].flat()) {
    if (typeof each === 'string') {
      owned.push({ group: groupOf(each) })
      continue
    }
    const { limit, owner, subject } = each
    const group = groupOf(owner, subject)
    fieldsByGroup.set(group, [...(fieldsByGroup.get(group) ?? []), fieldOf(limit, subjectIdOf(owner, subject))])
  }
  return [...owned, ...[...fieldsByGroup].map(([group, fields]): GroupPart => ({ group, fields }))]
}

export function isInPart(part: GroupPart, { group, field }: Pick<CounterKey, 'group' | 'field'>): boolean {
  return part.group === group && (part.fields?.includes(field) ?? true)
}

/** The key of a row of the local table. */
export function keyOf(limit: string, id: number, groupId: number, groupRest: number, subjectId: number): CounterKey {
  const group = toDigits(groupId, ID_DIGITS) + toDigits(groupRest, GROUP_DIGITS - ID_DIGITS)
  return { limit, group, field: fieldOf(limit, subjectId), id, groupId, groupRest, subjectId }
}

function newCache(): LRUCache<string, CounterKey[]> {
  const sizeCalculation = (_keys: CounterKey[], text: string): number => text.length + 1
  return new LRUCache({ max: CACHED_TEXTS, maxSize: CACHED_CHARACTERS, sizeCalculation })
}

/** Remembers recent keys, so that a returning caller costs no hashing. Forgetting one loses no state. */
export class CounterKeys {
  readonly #salt = randomUUID()
  readonly #byOwner = newCache()
  readonly #bySubject = newCache()
  /** A key is cached at second sight, so that a flood of one-time keys neither churns the heap nor empties the cache. */
  readonly #seenOnce = new Float64Array(2 * CACHED_TEXTS)

  of({ rule, owner, subject }: Charge): CounterKey {
    const plain = owner !== undefined && subject === ''
    const cache = plain ? this.#byOwner : this.#bySubject
    const text = plain ? owner : `${owner?.length}:${owner}${subject}`
    // Reordering on every hit costs more than deriving a busy caller's key again now and then.
    const keys = cache.peek(text)
    if (keys) for (const key of keys) if (key.limit === rule.name) return key

    const key = this.fromDigests(rule.name, groupOf(owner, subject), subjectIdOf(owner, subject))
    if (keys) keys.push(key)
    // A copy, because a slice of a header would keep the whole header alive.
    else if (this.#wasSeen(key.id)) cache.set(structuredClone(text), [key])
    return key
  }

  fromDigests(limit: string, group: string, subjectId: number): CounterKey {
    const field = fieldOf(limit, subjectId)
    const id = toId(hash('sha256', this.#salt + group + field))
    return { limit, group, field, id, groupId: toId(group), groupRest: toId(group.slice(ID_DIGITS)), subjectId }
  }

  /** A place holds its last two ids. With one, two callers that take turns would never be cached. */
  #wasSeen(id: number): boolean {
    const seen = this.#seenOnce
    const place = 2 * (id & (CACHED_TEXTS - 1))
    if (seen[place] === id || seen[place + 1] === id) return true
    seen[place + 1] = seen[place] as number
    seen[place] = id
    return false
  }
}
