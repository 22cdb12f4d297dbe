import { isUtf8 } from 'node:buffer'

/** A request's target, taken apart. */
export interface Target {
  /** As written. */
  readonly path: string
  /** As written, without its `?`. Any `;parameters` of the path follow it, each after `&;`. */
  readonly query: string
  /** Of an absolute-form target, which takes the place of the Host header. */
  readonly authority: string | undefined
  /**
   * The path as decoded, lower-case segments. Servers disagree on whether `%2F` and `\` divide a path, so one that
   * holds them has several readings. The first is that of RFC 3986.
   */
  readonly readings: readonly (readonly string[])[]
  /** The path up to its first `;`, where Fastify can be told to start the query. Set only if segments follow. */
  readonly beforeSemicolon?: readonly string[] | undefined
}

export const ABSOLUTE_FORM = /^https?:\/\/(?:[^/?#\\]*@)?([^/?#\\]*)/i
const SLASH = String.raw`[/\\]|%(?:25)*(?:2f|5c)|%c0%af|%c1%9c`
const DOT = String.raw`\.|%(?:25)*2e|%c0%ae|%u002e`
const DOT_SEGMENT = new RegExp(`(?:${SLASH})(?:${DOT}){1,2}(?:%20|%09)*(?:$|;|%(?:25)*(?:3b|00)|${SLASH})`, 'i')
const AMBIGUOUS = /\\|%2f|%5c|\/;/i
const SEPARATORS = [/\//, /[/\\]/, /\/|%2f/i, /[/\\]|%2f|%5c/i]
const ENCODED_BYTES = /(?:%[\da-f]{2}|[\x80-\xff])+/gi
const ENCODED_BYTE = /%([\da-f]{2})/gi

/** 1 for the ASCII characters that need neither decoding nor folding. */
const IS_PLAIN = Uint8Array.from({ length: 128 }, (_, code): number =>
  Number(!/[A-Z%;\\#]/.test(String.fromCharCode(code))),
)
const SLASH_CODE = 47
const DOT_CODE = 46

/** Returns what is wrong with the target, as fixed text, if it cannot be matched safely. */
export function parseTarget(method: string, written: string): Target | string {
  let target = written
  let authority: string | undefined
  if (target.charCodeAt(0) !== SLASH_CODE) {
    if (target === '*' && method === 'OPTIONS') return { path: target, query: '', authority, readings: [[]] }
    const absolute = ABSOLUTE_FORM.exec(target)
    if (absolute === null) return 'The request target is not a path.'
    authority = absolute[1]
    target = target.slice(absolute[0].length)
    if (!target.startsWith('/')) target = `/${target}`
  }
  const queryAt = target.indexOf('?')
  const path = queryAt < 0 ? target : target.slice(0, queryAt)
  const query = queryAt < 0 ? '' : target.slice(queryAt + 1)
  const segments = plainSegments(path)
  if (segments !== undefined) return { path, query, authority, readings: [segments] }
  if (path.includes('#')) return 'The path holds a fragment.'
  if (hasDotSegment(path)) return 'The path holds a dot segment.'
  const parsed = { path, query, authority, readings: readingsOf(path) }
  return path.includes(';') ? withSemicolonQuery(parsed) : parsed
}

/** The `;` before each name marks it as one that only some services see, so it may meet a condition but never certainly. */
function withSemicolonQuery(target: Target): Target {
  const at = target.path.indexOf(';')
  const rest = target.path.slice(at + 1)
  const query = [target.query, ...rest.replaceAll(';', '%3B').split('&')].join('&;')
  const beforeSemicolon = rest.includes('/') ? segmentsOf(target.path.slice(0, at).split('/')) : undefined
  return { ...target, query, beforeSemicolon }
}

export function hasDotSegment(path: string): boolean {
  return DOT_SEGMENT.test(path)
}

/** One pass over the usual path. Undefined for any that needs a closer look. */
function plainSegments(path: string): string[] | undefined {
  const segments: string[] = []
  let start = 1
  for (let index = 1; index < path.length; index++) {
    const code = path.charCodeAt(index)
    if (code === SLASH_CODE) {
      if (index > start) segments.push(path.slice(start, index))
      start = index + 1
    } else if (code > 127 || IS_PLAIN[code] === 0 || (code === DOT_CODE && index === start)) return undefined
  }
  if (path.length > start) segments.push(path.slice(start))
  return segments
}

function readingsOf(path: string): string[][] {
  if (!AMBIGUOUS.test(path)) return [segmentsOf(path.split('/'))]
  const readings = SEPARATORS.map((separator): string[] => segmentsOf(path.split(separator)))
  // To a server that knows nothing of `;parameters`, `/users/;x/feed` still has three segments.
  return [...readings, segmentsOf(path.replaceAll('/;', '/%3B').split('/'))]
}

function segmentsOf(pieces: readonly string[]): string[] {
  const segments: string[] = []
  for (const piece of pieces) {
    const parametersAt = piece.indexOf(';')
    const segment = parametersAt < 0 ? piece : piece.slice(0, parametersAt)
    if (segment !== '') segments.push(normalizeText(segment))
  }
  return segments
}

/** One spelling for text that differs only in percent-encoding, letter case or Unicode composition. */
export function normalizeText(written: string): string {
  if (!/[%\x80-\uffff]/.test(written)) return written.toLowerCase()
  return written.replace(ENCODED_BYTES, decodeBytes).toUpperCase().toLowerCase().normalize()
}

/** Node gives a target's raw bytes one character each. Bytes that are not UTF-8 stay apart from one another. */
function decodeBytes(run: string): string {
  const characters = run.replace(ENCODED_BYTE, (_, hex: string): string =>
    String.fromCharCode(Number.parseInt(hex, 16)),
  )
  const bytes = Buffer.from(characters, 'latin1')
  return isUtf8(bytes) ? bytes.toString() : characters
}
