import { crc32 } from 'node:zlib'

/** A caller's id, tier and organisation, or the names of the claims or headers that hold them. */
export interface CallerFields {
  readonly id: string
  readonly tier?: string | undefined
  readonly org?: string | undefined
}

/** Three buffers, which pass between threads without a copy and give the garbage collector nothing to walk. */
export interface PackedKeys {
  readonly size: number
  readonly records: Uint8Array<ArrayBuffer>
  /** Hash tables. Each slot has the offset of the first record of its chain, or 0. */
  readonly byDigest: Uint32Array<ArrayBuffer>
  readonly byId: Uint32Array<ArrayBuffer>
}

// A record is the key's digest, four numbers, and then its caller's fields as a JSON list.
const DIGEST_BYTES = 32
const NEXT_BY_DIGEST = 32
const NEXT_BY_ID = 36
const LINE = 40
const END = 44
const FIELDS = 48
/** Offset 0 ends a chain. */
const FIRST_RECORD = 1

/** Callers by the SHA-256 digest of their key, in hex, and by id. The keys themselves are not kept. */
export class KeyTable {
  readonly #packed: PackedKeys
  readonly #records: Buffer

  constructor(packed: PackedKeys) {
    this.#packed = packed
    this.#records = Buffer.from(packed.records.buffer)
  }

  get size(): number {
    return this.#packed.size
  }

  get(digest: string): CallerFields | undefined {
    const at = findRecord(this.#records, this.#packed.byDigest, Buffer.from(digest, 'hex'))
    return at === 0 ? undefined : fieldsAt(this.#records, at)
  }

  hasId(id: string): boolean {
    return !this.withId(id).next().done
  }

  /** One for each key of this caller, from the last row to the first. */
  *withId(id: string): Generator<CallerFields, void> {
    const { byId } = this.#packed
    for (let at = byId[slotOf(byId, id)] ?? 0; at !== 0; at = this.#records.readUInt32LE(at + NEXT_BY_ID)) {
      const fields = fieldsAt(this.#records, at)
      if (fields.id === id) yield fields
    }
  }

  /** In no order. It is too slow for a long list on a gateway that is serving. */
  *entries(): Generator<[digest: string, fields: CallerFields]> {
    const records = this.#records
    for (const first of this.#packed.byDigest) {
      for (let at = first; at !== 0; at = records.readUInt32LE(at + NEXT_BY_DIGEST)) {
        yield [records.toString('hex', at, at + DIGEST_BYTES), fieldsAt(records, at)]
      }
    }
  }
}

export class KeyPacker {
  #records = Buffer.alloc(1024)
  #end = FIRST_RECORD
  count = 0

  add(digest: string, { id, tier = '', org = '' }: CallerFields, line = 0): this {
    const fields = JSON.stringify([id, tier, org])
    const at = this.#end
    this.#end = at + FIELDS + Buffer.byteLength(fields)
    if (this.#end > this.#records.length) {
      // Spare room takes no memory until it is written, and each outgrown buffer does until it is collected.
      const larger = Buffer.alloc(4 * this.#end)
      this.#records.copy(larger, 0, 0, at)
      this.#records = larger
    }
    this.#records.write(digest, at, 'hex')
    this.#records.writeUInt32LE(line, at + LINE)
    this.#records.writeUInt32LE(this.#end, at + END)
    this.#records.write(fields, at + FIELDS)
    this.count++
    return this
  }

  /** Leaves out each key that an earlier row has, and tells `onTwin` why. */
  pack(onTwin?: (line: number, message: string, index: number) => void): PackedKeys {
    const records = this.#records.subarray(0, this.#end)
    const [byDigest, byId] = [new Uint32Array(this.count + 1), new Uint32Array(this.count + 1)]
    const link = (slots: Uint32Array, slot: number, at: number, next: number): void => {
      records.writeUInt32LE(slots[slot] ?? 0, at + next)
      slots[slot] = at
    }
    const lineAt = (at: number): number => records.readUInt32LE(at + LINE)
    let size = 0
    for (let index = 0, at = FIRST_RECORD; at < records.length; index++, at = records.readUInt32LE(at + END)) {
      const digest = records.subarray(at, at + DIGEST_BYTES)
      const twin = findRecord(records, byDigest, digest)
      if (twin !== 0) {
        onTwin?.(lineAt(at), `the same key is on line ${lineAt(twin)}; a key names one caller`, index)
        continue
      }
      link(byDigest, slotOf(byDigest, digest), at, NEXT_BY_DIGEST)
      link(byId, slotOf(byId, fieldsAt(records, at).id), at, NEXT_BY_ID)
      size++
    }
    return { size, records, byDigest, byId }
  }
}

function slotOf(slots: Uint32Array, value: string | Buffer): number {
  return crc32(value) % slots.length
}

function findRecord(records: Buffer, byDigest: Uint32Array, digest: Buffer): number {
  let at = byDigest[slotOf(byDigest, digest)] ?? 0
  while (at !== 0 && digest.compare(records, at, at + DIGEST_BYTES) !== 0)
    at = records.readUInt32LE(at + NEXT_BY_DIGEST)
  return at
}

function fieldsAt(records: Buffer, at: number): CallerFields {
  const [id, tier, org] = JSON.parse(records.toString('utf8', at + FIELDS, records.readUInt32LE(at + END)))
  return { id, tier: tier || undefined, org: org || undefined }
}
