import { LRUCache } from 'lru-cache'
import { ABSOLUTE_FORM } from '../../../policy/matching/target.ts'
import { isAccessLine } from '../../../telemetry/logs/access-line.ts'
import { isObject, type JsonObject, parseObject, textOf } from '../json.ts'
import {
  type Entry,
  isBlank,
  OTHER_MESSAGE,
  parseRequestLine,
  requestOf,
  type Unreadable,
  withoutPort,
} from './entry.ts'
import { FASTIFY_ARRIVAL, messageOf } from './fastify-lines.ts'
import { withDecision } from './own-format.ts'
import { parseTime } from './time.ts'
import { fromW3c } from './w3c-format.ts'

/** The names of each field in nginx, Caddy, Envoy, Traefik, Cloudflare, pino and their kin, the best first. */
const NAMES = {
  start: 'start_time start_utc edge_start_timestamp',
  end: 'msec ts time timestamp time_iso8601 time_local datetime date',
  finish: 'end_time edge_end_timestamp',
  method: 'method request_method http_method client_request_method verb',
  target:
    'request_uri original_url x_envoy_origin_path client_request_uri uri url path request_path request_url client_request_path',
  query: 'args query_string query',
  requestLine: 'request request_line',
  peer: 'remote_addr remote_ip remote_address downstream_remote_address client_ip client_addr client_address ip address',
  host: 'host authority request_host client_request_host',
  user: 'remote_user user_id user client_username',
  status: 'status status_code response_code response_status downstream_status edge_response_status',
  bodyBytes: 'body_bytes_sent size downstream_content_size edge_response_body_bytes',
  seconds: 'request_time',
  milliseconds: 'duration_ms response_time',
  duration: 'duration',
}
type Field = keyof typeof NAMES

/** What a key of a log line holds. */
type Role =
  | { readonly kind: 'field'; readonly field: Field; readonly rank: number }
  | { readonly kind: 'header' | 'responseHeader'; readonly name: string }
  | { readonly kind: 'other' }

const plain = (key: string): string => key.toLowerCase().replace(/[^a-z\d]/g, '')
const FIELD_ROLES = new Map(
  Object.entries(NAMES).flatMap(([field, names]): [string, Role][] =>
    names.split(' ').map((name, rank): [string, Role] => [plain(name), { kind: 'field', field: field as Field, rank }]),
  ),
)
const HEADER = /^http-(.+)|^(?:request-)?(x-.+|authorization|cookie|user-agent|referer|origin|baggage)$/
const RESPONSE_HEADER = /^(?:(?:sent|upstream)-http-|downstream-(?=x-))(.+)/
const CLOUDFLARE_HEADERS = new Map([
  ['ClientRequestUserAgent', 'user-agent'],
  ['ClientRequestReferer', 'referer'],
])
const RESPONSE_HEADER_PARTS = new Set(['resp_headers', 'response_headers', 'ResponseHeaders'])
const REQUEST_PARTS = new Set(['req', 'request', 'http', 'httpRequest'])

const roles = new LRUCache<string, Role>({ max: 1000, memoMethod: roleOf })

function roleOf(key: string): Role {
  const field = FIELD_ROLES.get(plain(key))
  if (field) return field
  const dashed = CLOUDFLARE_HEADERS.get(key) ?? key.trim().toLowerCase().replaceAll('_', '-')
  const [, afterPrefix, name = afterPrefix] = HEADER.exec(dashed) ?? []
  if (name) return { kind: 'header', name }
  const responseName = RESPONSE_HEADER.exec(dashed)?.[1]
  return responseName ? { kind: 'responseHeader', name: responseName } : { kind: 'other' }
}

/** What one line holds, wherever it keeps it. */
class Fields {
  readonly values: Partial<Record<Field, string>> = {}
  readonly headers: Record<string, string> = {}
  readonly responseHeaders: Record<string, string> = {}
  readonly #ranks: Partial<Record<Field, number>> = {}

  /** Reads the line, then its request and response objects. Nothing deeper describes this request. */
  read(part: JsonObject, scope: 'line' | 'request' | 'response'): void {
    for (const key in part) {
      const value = part[key]
      if (!isObject(value)) this.#take(roles.memo(key), textOf(value).trim())
      else if (key === 'headers') copyHeaders(value, scope === 'response' ? this.responseHeaders : this.headers)
      else if (key === 'request_headers' || key === 'RequestHeaders') copyHeaders(value, this.headers)
      else if (RESPONSE_HEADER_PARTS.has(key)) copyHeaders(value, this.responseHeaders)
      else if (scope === 'line' && REQUEST_PARTS.has(key)) this.read(value, 'request')
      else if (scope === 'line' && (key === 'res' || key === 'response')) this.read(value, 'response')
    }
  }

  #take(role: Role, text: string): void {
    if (role.kind === 'other' || isBlank(text)) return
    if (role.kind !== 'field') (role.kind === 'header' ? this.headers : this.responseHeaders)[role.name] = text
    else if (role.rank < (this.#ranks[role.field] ?? Infinity)) {
      this.values[role.field] = text
      this.#ranks[role.field] = role.rank
    }
  }
}

function copyHeaders(from: JsonObject, to: Record<string, string>): void {
  for (const name in from) {
    const value = from[name]
    const text = Array.isArray(value) ? value.map(textOf).join(', ') : textOf(value)
    if (!isBlank(text)) to[name.toLowerCase()] = text
  }
}

export function parseJsonLine(line: string): Entry | Unreadable {
  const record = parseObject(line)
  if (record === undefined) return 'not one whole JSON object'
  // CloudFront can write its columns as JSON.
  return entryOf('cs-method' in record ? fromW3c(record) : record)
}

export function entryOf(record: JsonObject): Entry | Unreadable {
  const fields = new Fields()
  fields.read(record, 'line')
  const { values, headers, responseHeaders } = fields

  const request = parseRequestLine(values.requestLine ?? '') ?? requestOf(values.method, values.target)
  if (request === undefined) {
    const isMessage = messageOf(record) !== undefined && 'level' in record && values.method === undefined
    return isMessage ? OTHER_MESSAGE : 'no method and path'
  }
  if (isAside(record, values.status)) return OTHER_MESSAGE
  const { method, target } = request
  const time = parseTime(values.start ?? values.end ?? values.finish ?? '')
  if (time === undefined) return 'no time that can be read'
  const durationMs =
    amountIn(values.milliseconds, 1) ??
    amountIn(values.seconds, 1000) ??
    amountIn(values.duration, unitMsOf(record)) ??
    msBetween(values.start, values.finish)
  const isEnd = values.start === undefined && time.isPrecise
  const host = values.host ?? ABSOLUTE_FORM.exec(target)?.[1]
  if (host !== undefined) headers.host ??= host
  const entry: Entry = {
    method,
    target:
      values.query === undefined || target.includes('?') ? target : `${target}?${values.query.replace(/^\?/, '')}`,
    headers,
    // Envoy's usual fields have no peer, but it appends the peer to X-Forwarded-For.
    peer: withoutPort(values.peer ?? headers['x-forwarded-for']?.split(',').at(-1)?.trim() ?? ''),
    unixMs: Math.max(0, time.unixMs - (isEnd ? Math.round(durationMs ?? 0) : 0)),
    isPrecise: time.isPrecise,
    isLocal: time.isLocal,
    user: values.user,
    status: Number(values.status) || 0,
    bodyBytes: amountIn(values.bodyBytes ?? responseHeaders['content-length'], 1),
    durationMs,
    responseHeaders,
  }
  return isAccessLine(record) ? withDecision(entry, record) : entry
}

/** A logger may put the request on every line that is written while serving it. Only one of them stands for it. */
function isAside(record: JsonObject, status: string | undefined): boolean {
  const request = record.req ?? record.request
  if (!('level' in record) || !isObject(request) || messageOf(record) === FASTIFY_ARRIVAL) return false
  // Caddy's error lines repeat the status too.
  if (textOf(record.logger).startsWith('http.')) return !textOf(record.logger).startsWith('http.log.access')
  if (isObject(record.res ?? record.response) || 'responseTime' in record) return false
  // pino-http, which numbers its requests, keeps their status in `res`. Any other is the application's.
  return 'id' in request || Number.isNaN(Number(status))
}

/** `duration` is in seconds from Caddy, nanoseconds from Traefik and milliseconds from Envoy. */
function unitMsOf({ ts, StartUTC }: JsonObject): number {
  if (ts) return 1000
  return StartUTC ? 1e-6 : 1
}

function msBetween(start: string | undefined, finish: string | undefined): number | undefined {
  if (start === undefined || finish === undefined) return undefined
  const spanMs = Number(parseTime(finish)?.unixMs) - Number(parseTime(start)?.unixMs)
  return spanMs >= 0 ? spanMs : undefined
}

function amountIn(text: string | undefined, unitMs: number): number | undefined {
  const amount = Number(text) * unitMs
  return amount >= 0 && amount < Infinity ? amount : undefined
}
