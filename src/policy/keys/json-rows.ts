import { printParseErrorCode, visit } from 'jsonc-parser'
import { BadValue } from '../errors.ts'
import { MAX_DEPTH } from '../text/bounded-parse.ts'
import { type Environment, interpolate } from '../text/environment.ts'
import { type Fault, NotAList, type OnRow, type Position } from './row.ts'

/** Inside the list, and inside one of its items. */
const IN_LIST = 1
const IN_ROW = 2

/** `JSON.parse` would give no lines, and would round an id such as 12345678901234567890. */
export function readJsonRows(text: string, env: Environment, onRow: OnRow): void {
  let depth = 0
  let name = ''
  let row: Position & { data: Record<string, unknown>; faults: Fault[] }
  const at = (line: number, character: number): Position => ({ line: line + 1, column: character + 1 })

  const take = (value: unknown, position: Position): void => {
    if (depth === IN_LIST) onRow({ data: value, ...position })
    if (depth !== IN_ROW || value === '' || name === '__proto__') return
    try {
      row.data[name] = typeof value === 'string' ? interpolate(value, env).trim() : value
    } catch (error) {
      if (!(error instanceof BadValue)) throw error
      row.data[name] = null
      row.faults.push({ ...position, message: error.message })
    }
  }
  const enter = (position: Position): void => {
    if (++depth <= MAX_DEPTH) return
    throw new NotAList([{ ...position, message: `this is nested deeper than the limit of ${MAX_DEPTH} levels` }])
  }

  visit(
    text,
    {
      onObjectBegin(_offset, _length, line, character): void {
        if (depth === IN_LIST) row = { data: {}, faults: [], ...at(line, character) }
        else take({}, at(line, character))
        enter(at(line, character))
      },
      onObjectEnd(): void {
        if (--depth === IN_LIST) onRow(row)
      },
      onArrayBegin(_offset, _length, line, character): void {
        take([], at(line, character))
        // What a list in place of a row holds belongs to no row.
        if (depth === IN_LIST) name = '__proto__'
        enter(at(line, character))
      },
      onArrayEnd: (): void => void depth--,
      onObjectProperty(property): void {
        if (depth === IN_ROW) name = property
      },
      onLiteralValue(value, offset, length, line, character): void {
        const written = typeof value === 'string' || value === null ? value : text.slice(offset, offset + length)
        take(written ?? '', at(line, character))
      },
      onError(code, _offset, _length, line, character): void {
        const cause = printParseErrorCode(code).replace(/\B[A-Z]/g, ' $&')
        throw new NotAList([{ ...at(line, character), message: `invalid JSON: ${cause.toLowerCase()}` }])
      },
    },
    { allowTrailingComma: true },
  )
}
