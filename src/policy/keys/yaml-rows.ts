import type { Environment } from '../text/environment.ts'
import { parseYaml } from '../text/syntax.ts'
import { type Path, YamlFile } from '../text/yaml-file.ts'
import { EXPECTED_LIST, type Fault, NotAList, type OnRow, type Position, type Row } from './row.ts'

interface Piece {
  readonly text: string
  readonly line: number
  readonly lineBreaks: number
}

const FIRST_ROW = /^( *)-\s/m
const CONTENT = /^(?!---\s*(?:#|$)|%)[ \t]*[^\s#]/m
const OPEN_END = /[^\n}\]"']$/
/** An anchor or an alias ties a row's meaning to other rows. */
const LINKED = /[\s[{,:][&*]\S/

const WORD = String.raw`[\p{L}\p{N}_][\p{L}\p{N}_.@/+=-]*`
const VALUE = String.raw`(?!null\b)${WORD}(?: ${WORD})*|"[^"\\$\p{C}]*"|'[^'$\p{C}]*'`
const PAIR = `[a-z]\\w*: (?:${VALUE})`
const PLAIN_FLOW = new RegExp(`^ *- \\{ ?${PAIR}(?:, ${PAIR})* ?\\}\\n*$`, 'u')
const PLAIN_BLOCK = new RegExp(`^( *)- ${PAIR}(?:\\n\\1  ${PAIR})*\\n*$`, 'u')
const PAIRS = new RegExp(`(\\w+): (${VALUE})`, 'gu')
const MAX_PLAIN_LENGTH = 2000

/** Reads a list a row at a time, so that its length is no limit and one row that is not YAML spoils no other. */
export function readYamlRows(text: string, env: Environment, onRow: OnRow): void {
  const first = FIRST_ROW.exec(text)
  const heading = text.slice(0, first?.index)
  if (first === null || CONTENT.test(heading)) {
    for (const row of readWhole(text, env)) onRow(row)
    return
  }
  const rowStart = new RegExp(`\\n(?=${first[1]}-\\s)`, 'g')
  const pieces = (): Generator<Piece> => piecesOf(text, first.index, 1 + lineBreaksIn(heading), rowStart)
  const linked = LINKED.test(text) ? readLinked(pieces(), env) : undefined
  let end = first.index
  for (const piece of pieces()) {
    end += piece.text.length
    const row = linked?.get(piece.line) ?? plainRow(piece) ?? parsedRow(piece, env)
    onRow(end === text.length ? { ...row, isOpen: OPEN_END.test(text.slice(-1)) } : row)
  }
}

function* piecesOf(whole: string, from: number, firstLine: number, rowStart: RegExp): Generator<Piece> {
  for (let start = from, line = firstLine; start < whole.length; ) {
    rowStart.lastIndex = start
    const end = rowStart.test(whole) ? rowStart.lastIndex : whole.length
    const text = whole.slice(start, end)
    const lineBreaks = lineBreaksIn(text)
    yield { text, line, lineBreaks }
    line += lineBreaks
    start = end
  }
}

function lineBreaksIn(text: string): number {
  return text.match(/\n/g)?.length ?? 0
}

/** The YAML parser needs most of a minute for 500,000 rows, so it gets only those that use more than names and values. */
function plainRow({ text, line }: Piece): Row | undefined {
  if (text.length > MAX_PLAIN_LENGTH || !(PLAIN_FLOW.test(text) || PLAIN_BLOCK.test(text))) return undefined
  const data: Record<string, string> = {}
  for (const [, name = '', value = ''] of text.matchAll(PAIRS)) {
    if (name in data) return undefined
    data[name] = /^["']/.test(value) ? value.slice(1, -1).trim() : value
  }
  const place = ([name]: Path): Position => {
    const pair = [...text.matchAll(PAIRS)].find((found): boolean => found[1] === name)
    const before = text.slice(0, pair?.index ?? text.indexOf('-') + 2)
    return { line: line + lineBreaksIn(before), column: before.length - before.lastIndexOf('\n') }
  }
  return { data, line, column: text.indexOf('-') + 3, place }
}

function parsedRow({ text, line }: Piece, env: Environment): Row {
  const file = new YamlFile(text, '', env)
  const inList = <T extends Position>(position: T): T => ({ ...position, line: position.line + line - 1 })
  const place = (path: Path, part?: 'key' | 'value'): Position => inList(file.place([0, ...path], part))
  if (!Array.isArray(file.data))
    return { data: undefined, line, column: 1, faults: file.problems.slice(0, 1).map(inList) }
  return { data: file.data[0], ...place([]), place, faults: file.problems.map(inList) }
}

/** By line. Blank lines stand in for the other rows. */
function readLinked(pieces: Iterable<Piece>, env: Environment): Map<number, Row> {
  const lines: number[] = []
  let [text, nextLine] = ['', 1]
  for (const piece of pieces) {
    if (!LINKED.test(piece.text) || plainRow(piece) || parseYaml(piece.text).faults.length > 0) continue
    text += '\n'.repeat(piece.line - nextLine) + piece.text
    nextLine = piece.line + piece.lineBreaks
    lines.push(piece.line)
  }
  const rows = lines.length > 0 ? readWhole(text, env) : []
  return new Map(rows.map((row, index): [number, Row] => [lines[index] ?? 0, row]))
}

function readWhole(text: string, env: Environment): Row[] {
  const file = new YamlFile(text, '', env)
  if (file.data === undefined) throw new NotAList(file.problems)
  if (!Array.isArray(file.data)) {
    const message = file.data === '' ? 'the file is empty; for no keys, write []' : EXPECTED_LIST
    throw new NotAList([{ ...file.place([]), message }])
  }
  const faults: Fault[] = file.problems.toSorted((a, b): number => b.line - a.line)
  return file.data.map((data, index, all): Row => {
    const place = (path: Path, part?: 'key' | 'value'): Position => file.place([index, ...path], part)
    const endLine = index + 1 < all.length ? file.place([index + 1]).line : Infinity
    const own = faults.splice(faults.findLastIndex(({ line }): boolean => line >= endLine) + 1)
    return { data, ...place([]), place, faults: own }
  })
}
