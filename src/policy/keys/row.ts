import type { Path } from '../text/yaml-file.ts'

export interface Position {
  readonly line: number
  readonly column: number
}

export interface Fault extends Position {
  readonly message: string
}

/** One item of a key list, in any format, before it is checked. */
export interface Row extends Position {
  /** In a sound row, a map of strings. Undefined when the row cannot be read at all. */
  readonly data: unknown
  /** What its format found wrong. A value at fault is null in `data`. */
  readonly faults?: readonly Fault[]
  /** Where a field stands, for a format that knows. */
  readonly place?: (path: Path, part?: 'key' | 'value') => Position
  /** The text ends in this row, where more of it could follow. */
  readonly isOpen?: boolean
}

export type OnRow = (row: Row) => void

/** The text as a whole cannot be used. */
export class NotAList extends Error {
  readonly faults: readonly Fault[]

  constructor(faults: readonly Fault[]) {
    super(faults[0]?.message)
    this.faults = faults
  }
}

export const EXPECTED_LIST =
  'expected a list of { id, tier, key } in YAML or JSON, or CSV with a header row of id and key'
