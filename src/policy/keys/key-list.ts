import { hash } from 'node:crypto'
import { legacyHookDecode } from '@exodus/bytes/encoding-lite.js'
import type { Problem } from '../errors.ts'
import { keySchema } from '../schema/callers.ts'
import { type Source, validate } from '../schema/validate.ts'
import type { Environment } from '../text/environment.ts'
import { readCsvRows } from './csv-rows.ts'
import { readJsonRows } from './json-rows.ts'
import { type Fault, NotAList, type OnRow, type Position, type Row } from './row.ts'
import { KeyPacker, type PackedKeys } from './table.ts'
import { readYamlRows } from './yaml-rows.ts'

/** What the bytes of a key file or URL come to. It depends on no policy, and can be posted to another thread. */
export interface KeyList {
  readonly keys: PackedKeys
  /** Of `keys`. */
  readonly digest: string
  /** The first row of each tier, and how many have it. */
  readonly tiers: ReadonlyMap<string, Position & { readonly rows: number }>
  /** The digest of the last key, if the text stops where more of that key could follow. */
  readonly unfinished: string | undefined
  /** A bad row is no reason to refuse a list, because the old one would stay, and every revoked key with it. */
  readonly faults: readonly Fault[]
  /** False if the text is no list of keys, or only the start of one. To use it would revoke keys that nobody meant to. */
  readonly isUsable: boolean
}

export const MAX_LIST_BYTES = 256 * 2 ** 20
export const TOO_LARGE = `it is larger than the limit of ${MAX_LIST_BYTES / 2 ** 20} MiB`
const MAX_ROWS = 1_000_000
const MAX_FAULTS = 20
const MAX_TIERS = 1000
const FIELDS = new Set(Object.keys(keySchema.shape))
const JSON_START = /^\s*\[\s*(?:\{\s*"|\]\s*$)/
const FIRST_CHARACTER = /^[ \t]*([^\s#])/m
const YAML_STARTS = '-[{%&!'

/** The format is told from the text, because a URL's name and Content-Type often say nothing. */
export function parseKeyList(bytes: Uint8Array, env: Environment): KeyList {
  const text = legacyHookDecode(bytes).replace(/\r\n?/g, '\n')
  const checker = new RowChecker()
  const onRow: OnRow = (row): void => checker.add(row)
  try {
    if (JSON_START.test(text)) readJsonRows(text, env, onRow)
    else if (YAML_STARTS.includes(FIRST_CHARACTER.exec(text)?.[1] ?? '')) readYamlRows(text, env, onRow)
    else {
      readCsvRows(text, onRow)
      if (checker.rows === 0)
        throw new NotAList([{ line: 1, column: 1, message: 'no row follows the header; for no keys, write []' }])
    }
    return checker.finish()
  } catch (error) {
    if (!(error instanceof NotAList)) throw error
    return { ...NO_KEYS, faults: error.faults.slice(0, MAX_FAULTS), isUsable: false }
  }
}

export function digestOfKey({ key, sha256 }: { key?: string; sha256?: string }): string | undefined {
  return key === undefined ? sha256?.toLowerCase() : hash('sha256', key)
}

class RowChecker {
  rows = 0
  readonly #packer = new KeyPacker()
  readonly #tiers = new Map<string, Position & { rows: number }>()
  readonly #faults: Fault[] = []
  #unreported = 0
  /** An export has the same further fields in every row, and one warning of each is enough. */
  readonly #ignored = new Set<string>()
  #unfinished: string | undefined
  #isCut = false

  add(row: Row): void {
    const { line, column } = row
    if (++this.rows > MAX_ROWS) {
      throw new NotAList([
        { line, column, message: `the list is over the limit of ${MAX_ROWS.toLocaleString('en')} rows` },
      ])
    }
    for (const fault of row.faults ?? []) this.#report(fault)
    const digest = row.data === undefined ? undefined : this.#read(row)
    if (!row.isOpen) return
    this.#unfinished = digest
    this.#isCut = digest === undefined
  }

  finish(): KeyList {
    const keys = this.#packer.pack((line, message): void => this.#report({ line, column: 1, message }))
    const faults = this.#faults.sort((a, b): number => a.line - b.line || a.column - b.column)
    const next = faults[MAX_FAULTS]
    if (next) faults[MAX_FAULTS] = { ...next, message: `${this.#unreported + 1} more faults from here on` }
    const isUsable = !this.#isCut && (keys.size > 0 || this.rows === 0)
    return {
      keys,
      digest: hash('sha256', keys.records),
      tiers: this.#tiers,
      unfinished: this.#unfinished,
      faults,
      isUsable,
    }
  }

  /** Returns the digest of the row's key, unless the row is left out. */
  #read(row: Row): string | undefined {
    const { line, column } = row
    const source = this.#sourceOf(row)
    const { value, removed } = validate(keySchema, source, row.data)
    for (const problem of source.problems) this.#report(problem)
    if (value === undefined) return undefined
    const digest = digestOfKey(value)
    if (digest === undefined) {
      if (removed.length === 0) this.#report({ line, column, message: 'expected one of key or sha256' })
      return undefined
    }
    if (value.sha256 !== undefined && value.sha256.toLowerCase() !== digest) {
      this.#report({ line, column, message: 'sha256 is not the digest of key, and is ignored' })
    }
    this.#packer.add(digest, value, line)
    if (value.tier === undefined) return digest
    const tier = this.#tiers.get(value.tier)
    if (tier) tier.rows++
    else if (this.#tiers.size < MAX_TIERS) this.#tiers.set(value.tier, { ...source.place(['tier']), rows: 1 })
    return digest
  }

  /** Also takes out of the row's data the fields that are already reported, or that are not text. */
  #sourceOf(row: Row): Source {
    const place: Source['place'] = (path, part): Omit<Problem, 'message'> => {
      const { line, column } = row.place?.(path, part) ?? row
      return { file: '', line, column }
    }
    const isMap = typeof row.data === 'object' && row.data !== null && !Array.isArray(row.data)
    const fields = (isMap ? row.data : {}) as Record<string, unknown>
    for (const [name, value] of Object.entries(fields)) {
      if (this.#ignored.has(name)) delete fields[name]
      else if (!FIELDS.has(name)) this.#ignored.add(name)
      else if (typeof value === 'string' && value.includes('\ufffd')) {
        this.#report({ ...place([name]), message: `this ${name} is not UTF-8 text; save the file as UTF-8` })
        fields[name] = null
      }
    }
    const failed = Object.keys(fields).filter((name): boolean => fields[name] === null)
    return {
      problems: [],
      place,
      // Any cell may hold a key, so no message repeats one.
      written: ([name]): string | undefined => (fields[String(name)] === '' ? '' : undefined),
      hasFailed: ([name]): boolean => failed.includes(String(name)),
    }
  }

  #report({ line, column, message }: Fault): void {
    if (this.#faults.length > MAX_FAULTS) this.#unreported++
    else this.#faults.push({ line, column, message })
  }
}

export const NO_KEYS: KeyList = new RowChecker().finish()
