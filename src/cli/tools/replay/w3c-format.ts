import { unescape as percentDecoded } from 'node:querystring'
import { type JsonObject, textOf } from '../json.ts'

/** Each column's name in a JSON line. CloudFront's `cs(Host)` is its own name, and `x-host-header` the client's. */
const NAMES = new Map([
  ['c-ip', 'client_ip'],
  ['cs-method', 'method'],
  ['cs-uri', 'uri'],
  ['cs-uri-stem', 'path'],
  ['cs-uri-query', 'query'],
  ['cs-username', 'user'],
  ['cs-host', 'authority'],
  ['cs(host)', 'authority'],
  ['x-host-header', 'host'],
  ['x-forwarded-for', 'x-forwarded-for'],
  ['sc-status', 'status'],
  ['sc-content-len', 'size'],
])
const HEADER = /^(cs|sc)\((.+)\)$/
const DATE = /^\d{4}-\d\d-\d\d$/

/** The columns that a `#Fields:` line names. */
export function columnsIn(line: string): string[] | undefined {
  return /^#Fields:\s*(.+)/i.exec(line)?.[1]?.toLowerCase().split(/\s+/)
}

/** Undefined for a line of another format. */
export function parseRow(line: string, columns: readonly string[]): JsonObject | undefined {
  const cells = line.split(line.includes('\t') ? '\t' : / +/)
  if (cells.length !== columns.length || !DATE.test(cells[columns.indexOf('date')] ?? '')) return undefined
  return Object.fromEntries(columns.map((column, index): [string, unknown] => [column, cells[index]]))
}

/** A row of the W3C extended format, as IIS and CloudFront write it, in the terms of a JSON line. */
export function fromW3c(row: JsonObject): JsonObject {
  const decode = Object.keys(row).some((column): boolean => column.startsWith('x-edge-')) ? ofCloudFront : ofIis
  const record: Record<string, unknown> = {}
  for (const written in row) {
    const column = written.toLowerCase()
    const [, side, header] = HEADER.exec(column) ?? []
    const name = NAMES.get(column) ?? (header && `${side === 'sc' ? 'sent_' : ''}http_${header}`)
    if (name) record[name] = decode(textOf(row[written]), column)
  }
  // IIS writes whole milliseconds, where CloudFront and the format's draft have seconds with a point.
  const taken = textOf(row['time-taken'])
  const durationMs = Number.parseFloat(taken) * (decode === ofCloudFront || taken.includes('.') ? 1000 : 1)
  // The time is the request's end, in UTC and in whole seconds.
  const startSeconds = Math.floor(Date.parse(`${row.date}T${row.time}Z`) / 1000) - Math.round((durationMs || 0) / 1000)
  return { ...record, start_time: startSeconds, duration_ms: durationMs }
}

/** CloudFront percent-encodes every value, a `%` in the URL included. */
function ofCloudFront(text: string, column: string): string {
  return column.startsWith('cs-uri') ? text.replace(/%25(?=[\da-f]{2})/gi, '%') : percentDecoded(text)
}

/** IIS decodes the path, and writes `+` for a space. A `+` inside a key or a token is its own. */
function ofIis(text: string, column: string): string {
  if (column.startsWith('cs-uri')) return Buffer.from(text).toString('latin1')
  return text.replace(column === 'cs(user-agent)' ? /\+/g : /(?<=[,;]|^Bearer|^Basic)\+/gi, ' ')
}
