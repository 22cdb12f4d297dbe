import { type Options, parse } from 'csv-parse/sync'
import { EXPECTED_LIST, type Fault, NotAList, type OnRow, type Position, type Row } from './row.ts'

interface Header {
  readonly names: readonly string[]
  readonly delimiter: string
  readonly line: number
  readonly offset: number
}

const DELIMITERS = [',', ';', '\t', '|']
/** A title, blank rows or Excel's `sep=;` may come first. */
const HEADER_WITHIN_LINES = 20
const HEADER_WITHIN_CHARACTERS = 2 ** 16
const DIALECT: Options = {
  record_delimiter: '\n',
  // With `trim`, text after a closing quote would spoil the rows that follow.
  ltrim: true,
  relax_quotes: true,
  relax_column_count: true,
  skip_records_with_error: true,
}
const ROUNDED_NUMBER = /^\d(?:[.,]\d+)?E\+\d+$/i

export function readCsvRows(text: string, onRow: OnRow): void {
  const header = findHeader(text)
  if (header === undefined) throw new NotAList([{ line: 1, column: 1, message: EXPECTED_LIST }])
  const { names, delimiter } = header
  const repeated = ['id', 'key', 'sha256', 'tier', 'org'].find((name) => names.indexOf(name) < names.lastIndexOf(name))
  if (repeated) throw new NotAList([{ line: header.line, column: 1, message: `two columns are named ${repeated}` }])
  const body = Buffer.from(text.slice(header.offset))
  const hasOpenEnd = /[^\n"]/.test(text.slice(-1))
  let nextLine = header.line
  parse(body, {
    ...DIALECT,
    delimiter,
    on_record(cells, { lines, bytes }): null {
      const line = nextLine
      nextLine = header.line + lines
      if (line === header.line || cells.every((cell): boolean => textOf(cell) === '')) return null
      const row = rowOf(names, cells, line)
      const isLast = hasOpenEnd && bytes === body.length
      // Many programs end a file without a line break, so only a cell that is missing or may be a key is in doubt.
      const mayBeCut = cells.length < names.length || names.at(-1) === 'key'
      onRow(isLast && mayBeCut ? { ...row, isOpen: true } : row)
      return null
    },
    on_skip(): never {
      // The only fault that this dialect has.
      throw new NotAList([{ line: nextLine, column: 1, message: 'a quote in this row is never closed' }])
    },
  })
}

/** The first line that, split at some delimiter, names an id and a key. */
function findHeader(text: string): Header | undefined {
  let offset = 0
  for (const [index, line] of text.slice(0, HEADER_WITHIN_CHARACTERS).split('\n', HEADER_WITHIN_LINES).entries()) {
    for (const delimiter of DELIMITERS) {
      const [cells = []] = parse(line, { ...DIALECT, delimiter })
      const names = cells.map((cell): string => textOf(cell).toLowerCase())
      if (names.includes('id') && (names.includes('key') || names.includes('sha256'))) {
        return { names, delimiter, line: index + 1, offset }
      }
    }
    offset += line.length + 1
  }
  return undefined
}

/** The parser leaves the quotes on a cell that has spaces after them. */
function textOf(cell: string): string {
  return cell.replace(/^"(.*)"\s+$/s, '$1').trim()
}

/** A fault's column is the number of its cell. */
function rowOf(names: readonly string[], cells: readonly string[], line: number): Row {
  const data: Record<string, string | null> = {}
  const faults: Fault[] = []
  for (const [index, cell] of cells.entries()) {
    const [name, value, column] = [names[index], textOf(cell), index + 1]
    if (value === '' || name === '') continue
    if (name === undefined) {
      const message = 'this row has more cells than the header; put quotes around a value that holds the separator'
      return { data: undefined, line, column, faults: [{ line, column, message }] }
    }
    const isRounded = ROUNDED_NUMBER.test(value) && ['id', 'key', 'sha256', 'org'].includes(name)
    data[name] = isRounded ? null : value
    if (isRounded) {
      const message = `a spreadsheet has rounded this ${name} to a number such as 1.2E+15; format the column as text and enter it again`
      faults.push({ line, column, message })
    }
  }
  const place = ([name]: readonly PropertyKey[]): Position => ({ line, column: names.indexOf(String(name)) + 1 || 1 })
  return { data, line, column: 1, faults, place }
}
