import type { Stored } from '../../quota/arithmetic.ts'
import { boundariesAround } from '../../quota/calendar.ts'
import type { Claim, Known } from '../../quota/claim.ts'
import type { CounterKey } from '../../quota/counter-keys.ts'
import type { State } from '../../quota/meter.ts'
import type { Kind, Shape } from '../../quota/shape.ts'
import type { Balance } from '../../quota/store.ts'

/*
 * The bytes that lua/quota.lua reads and writes, all little-endian. Doubles spare both sides the printing and
 * parsing of numbers, and lose no digits.
 *
 *   operation  verb u8, item count u16, items
 *   item       shape, flags u8, need or time of the charge f64, units f64, lease f64, field, NUL, perhaps zone, perhaps known
 *   zone       four boundaries of windows, each f64
 *   known      state, seen at f64, owed f64, unsure f64, after an outage u8
 *   shape      kind u8, amount f64, period f64, size f64, concurrent u32
 *   reply      time f64, restored u8, then for each charged or reported item: outcome u8, state, in flight f64, unsettled f64
 *   state      used f64, mark f64, start f64
 *   stored     shape, state, kept until f64
 */
const OPERATION_BYTES = 3
const SHAPE_BYTES = 29
const ITEM_BYTES = SHAPE_BYTES + 26
const ZONE_BYTES = 32
const KNOWN_BYTES = 49
const REPLY_HEAD_BYTES = 9
const FINDING_BYTES = 41
const FLAG = { shadow: 1, limitsFailures: 2, hasKnown: 4, hasZone: 8 } as const
const OUTCOMES: readonly Balance['exceeded'][] = [undefined, 'rate', 'concurrent']

export const VERB = {
  /** Charges all of its items or none, and returns what it found before. The other verbs take one item. */
  charge: 1,
  /** Corrects a charge. */
  settle: 2,
  /** Adds what a gateway granted by itself, and returns the result. */
  report: 3,
  renew: 4,
  release: 5,
  /** Says that a charge of a limit on failures is no longer unsettled. */
  answer: 6,
} as const

export type Verb = (typeof VERB)[keyof typeof VERB]

export interface Item {
  readonly key: CounterKey
  readonly shape: Shape
  readonly units: number
  readonly chargedAtMs: number
  readonly need?: number
  readonly lease?: number
  readonly rule?: { readonly shadow: boolean }
  readonly limitsFailures?: boolean
  known?: Known | undefined
}

export interface Operation {
  readonly verb: Verb
  readonly items: readonly Item[]
}

/** `q1` is the format's version. The braces keep a group's keys in one Cluster slot. */
export const hashKey = (prefix: string, group: string): string => `${prefix}:q1:{${group}}`
export const leasesKey = (hash: string, field: string): string => `${hash}:${field}`
/** The other fields are former rules and notes. */
export const isCounterField = (field: string): boolean => !/[~?#]/.test(field)

export function encode(
  prefix: string,
  operations: readonly Operation[],
  nowMs: number,
): { keys: string[]; bytes: Buffer } {
  let length = 0
  for (const { items } of operations) {
    length += OPERATION_BYTES
    for (const { key, shape, known } of items) {
      length += ITEM_BYTES + key.field.length + (shape.timeZone ? ZONE_BYTES : 0) + (known ? KNOWN_BYTES : 0)
    }
  }
  const bytes = Buffer.allocUnsafe(length)
  const view = new DataView(bytes.buffer, bytes.byteOffset, length)
  const keys: string[] = []
  let at = 0
  for (const { verb, items } of operations) {
    view.setUint8(at, verb)
    view.setUint16(at + 1, items.length, true)
    at += OPERATION_BYTES
    for (const item of items) {
      at = writeItem(view, at, item, verb === VERB.charge ? (item.need ?? 0) : item.chargedAtMs, nowMs)
      const hash = hashKey(prefix, item.key.group)
      keys.push(hash)
      if (item.shape.concurrent > 0) keys.push(leasesKey(hash, item.key.field))
    }
  }
  return { keys, bytes }
}

function writeItem(view: DataView, start: number, item: Item, operand: number, nowMs: number): number {
  const { shape, key, known } = item
  view.setUint8(start, shape.kind)
  view.setFloat64(start + 1, shape.amount, true)
  view.setFloat64(start + 9, shape.periodMs, true)
  view.setFloat64(start + 17, shape.size, true)
  view.setUint32(start + 25, shape.concurrent, true)
  let at = start + SHAPE_BYTES
  const flags = (item.rule?.shadow ? FLAG.shadow : 0) + (item.limitsFailures ? FLAG.limitsFailures : 0)
  view.setUint8(at, flags + (known ? FLAG.hasKnown : 0) + (shape.timeZone ? FLAG.hasZone : 0))
  view.setFloat64(at + 1, operand, true)
  view.setFloat64(at + 9, item.units, true)
  view.setFloat64(at + 17, item.lease ?? 0, true)
  at += 25
  // A field is ASCII: a limit's name and a digest.
  for (let index = 0; index < key.field.length; index++) view.setUint8(at++, key.field.charCodeAt(index))
  view.setUint8(at++, 0)
  if (shape.timeZone) {
    for (const boundaryMs of boundariesAround(shape, shape.timeZone, nowMs)) {
      view.setFloat64(at, boundaryMs, true)
      at += 8
    }
  }
  return known ? writeKnown(view, at, known) : at
}

function writeKnown(view: DataView, at: number, { state, seenAtMs, owed, unsure, afterOutage }: Known): number {
  view.setFloat64(at, state.used, true)
  view.setFloat64(at + 8, state.mark, true)
  view.setFloat64(at + 16, state.startMs, true)
  view.setFloat64(at + 24, seenAtMs, true)
  view.setFloat64(at + 32, owed, true)
  view.setFloat64(at + 40, unsure, true)
  view.setUint8(at + 48, afterOutage ? 1 : 0)
  return at + KNOWN_BYTES
}

/** Hands out a reply's findings in the order of the items. */
export class Reply {
  readonly nowMs: number
  /** Redis had lost one of the call's counters. */
  readonly restored: boolean
  readonly #view: DataView
  #at = REPLY_HEAD_BYTES

  constructor(bytes: Buffer) {
    this.#view = viewOf(bytes)
    this.nowMs = this.#view.getFloat64(0, true)
    this.restored = this.#view.getUint8(8) === 1
  }

  readState(): State {
    this.#at += FINDING_BYTES
    return readState(this.#view, this.#at - FINDING_BYTES + 1)
  }

  readInto(claim: Claim): void {
    claim.atMs = this.nowMs
    claim.exceeded = OUTCOMES[this.#view.getUint8(this.#at)]
    claim.inFlight = this.#view.getFloat64(this.#at + 25, true)
    claim.unsettledUnits = this.#view.getFloat64(this.#at + 33, true)
    claim.found = this.readState()
  }
}

export function decodeStored(name: string, bytes: Buffer): Stored {
  const view = viewOf(bytes)
  const shape = {
    name,
    kind: view.getUint8(0) as Kind,
    amount: view.getFloat64(1, true),
    periodMs: view.getFloat64(9, true),
    size: view.getFloat64(17, true),
    concurrent: view.getUint32(25, true),
  }
  return { shape, state: readState(view, SHAPE_BYTES) }
}

const viewOf = (bytes: Buffer): DataView => new DataView(bytes.buffer, bytes.byteOffset, bytes.length)

function readState(view: DataView, at: number): State {
  return {
    used: view.getFloat64(at, true),
    mark: view.getFloat64(at + 8, true),
    startMs: view.getFloat64(at + 16, true),
  }
}
