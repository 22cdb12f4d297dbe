import { isIP } from 'node:net'
import { type Entry, isBlank, parseRequestLine, type Unreadable, withoutPort } from './entry.ts'
import { parseTime } from './time.ts'

const QUOTED = String.raw`"([^"\\]*(?:\\.[^"\\]*)*)"`
/** Apache's vhost_combined puts a host before the address, and nginx's stock `main` format adds X-Forwarded-For last. */
const LINE = new RegExp(
  String.raw`^(?:(\S+) (?=[\da-f]*[.:]))?(\S+) \S+ ([^[]+|(?<= - ).+?) \[([^[\]]+)\] ${QUOTED} (\d{3}|-)(?: \S+(?: ${QUOTED} ${QUOTED}(?: ${QUOTED})?)?)?`,
)
const ESCAPE = /\\(?:x([\da-f]{2})|(["\\]))/gi
const NO_HEADERS = {}

export const UNKNOWN_FORMAT: Unreadable = 'not in a known format'

/** Reads the common and combined formats of Apache, nginx and their kin. */
export function parseCommonLine(line: string): Entry | Unreadable {
  const match = LINE.exec(line)
  if (match === null) return UNKNOWN_FORMAT
  const [, host, peer = '', user = '', stamp = '', requestLine = '', status, referer, agent, forwardedFor] = match
  // An unknown prefix passes for the address, and pushes the real one into the user's name.
  if (user.includes(' - ') && !isIP(withoutPort(peer))) return 'an unknown prefix before the address; cut it off'
  const time = parseTime(stamp)
  if (time === undefined) return 'no time that can be read'
  const request = parseRequestLine(unescaped(requestLine))
  if (request === undefined) return 'no method and path'
  return {
    method: request.method,
    target: request.target,
    headers: { host, referer: field(referer), 'user-agent': field(agent), 'x-forwarded-for': field(forwardedFor) },
    peer: withoutPort(peer),
    unixMs: time.unixMs,
    isPrecise: time.isPrecise,
    isLocal: time.isLocal,
    user: field(user.trim()),
    status: Number(status) || 0,
    durationMs: undefined,
    responseHeaders: NO_HEADERS,
  }
}

function field(written: string | undefined): string | undefined {
  return written === undefined || isBlank(written) ? undefined : unescaped(written)
}

/** Each `\xHH` becomes one character, which is how Node hands the gateway a raw byte. */
export function unescaped(text: string): string {
  return text.replace(ESCAPE, (_, hex?: string, plain?: string): string => {
    return plain ?? String.fromCharCode(Number.parseInt(hex ?? '', 16))
  })
}
