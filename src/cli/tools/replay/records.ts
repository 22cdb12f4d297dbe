import { type JsonObject, parseObject } from '../json.ts'
import type { Entry, Unreadable } from './entry.ts'
import { FastifyLines } from './fastify-lines.ts'
import { parseJsonLine } from './json-format.ts'
import { MAX_LINE_LENGTH } from './lines.ts'
import { withoutPrefix } from './prefixes.ts'
import { parseTextLine } from './text-formats.ts'
import { columnsIn, fromW3c, parseRow } from './w3c-format.ts'

const DIRECTIVE = /^#[\w-]+:/
/** rsyslog folds identical lines, which is what a flood writes within a second. */
const REPEATED = /^message repeated (\d{1,5}) times: \[ ?(.{1,800})\]$/

/** Turns a log's lines into records: texts that each stand alone, and so can be sorted. Some formats need other lines. */
export class Records {
  readonly #emit: (record: string, lineNumber: number) => void
  readonly #fastify = new FastifyLines((record, lineNumber) => this.#emitJson(record, lineNumber))
  #columns: readonly string[] | undefined

  constructor(emit: (record: string, lineNumber: number) => void) {
    this.#emit = emit
  }

  /** Returns how many lines this one stands for. */
  add(line: string, lineNumber: number): number {
    const text = line.length > MAX_LINE_LENGTH ? line : withoutPrefix(line)
    const [, count = 1, repeated = text] = REPEATED.exec(text) ?? []
    for (let left = Number(count); left > 0; left--) this.#take(repeated, lineNumber)
    return Number(count)
  }

  #take(text: string, lineNumber: number): void {
    if (DIRECTIVE.test(text)) {
      this.#columns = columnsIn(text) ?? this.#columns
    } else if (text.startsWith('{')) {
      const record = this.#fastify.mayConcern(text) && parseObject(text)
      if (!record || !this.#fastify.take(record, lineNumber)) this.#emit(text, lineNumber)
    } else if (text !== '') {
      const row = this.#columns && parseRow(text, this.#columns)
      if (row) this.#emitJson(fromW3c(row), lineNumber)
      else this.#emit(text, lineNumber)
    }
  }

  end(): void {
    this.#fastify.release()
  }

  #emitJson(record: JsonObject, lineNumber: number): void {
    this.#emit(JSON.stringify(record), lineNumber)
  }
}

export function parseRecord(text: string): Entry | Unreadable {
  if (text.length > MAX_LINE_LENGTH) return 'longer than 1 MiB'
  if (/^\[\s*(?:\{|$)/.test(text)) return "a JSON array; write one object a line, as jq -c '.[]' does"
  return text.startsWith('{') ? parseJsonLine(text) : parseTextLine(text)
}
