import { parseCommonLine, UNKNOWN_FORMAT, unescaped } from './common-format.ts'
import type { Entry, Unreadable } from './entry.ts'
import { entryOf } from './json-format.ts'

interface TextFormat {
  /** Its groups have the names that the same facts have in a JSON line. */
  readonly pattern: RegExp
  decode?(text: string): string
}

const any = (count: number): string => Array(count).fill(String.raw`\S+`).join(' ')
const quoted = (name: string): string => String.raw`"(?<${name}>[^"\\]*(?:\\.[^"\\]*)*)"`
const line = (...fields: string[]): RegExp => new RegExp(`^${fields.join(' ')}`)
/** An IPv6 address may come without brackets, so the last colon is the port's. */
const CLIENT = String.raw`\[?(?<client_ip>\S+?)\]?:\d+`

const FORMATS: Record<string, TextFormat> = {
  'AWS ALB': {
    pattern: line(
      String.raw`(?:https?|h2|grpcs?|wss?) (?<end_time>\S+) \S+ ${CLIENT} ${any(4)} (?<status>\S+) ${any(3)}`,
      String.raw`${quoted('request')} ${quoted('user_agent')}(?: ${any(3)} "[^"]*" ${any(3)} (?<start_time>\S+))?`,
    ),
    decode: unescaped,
  },
  // Captured headers have no names, and a long line is cut off inside the request.
  HAProxy: {
    pattern: line(
      String.raw`${CLIENT} \[(?<start_time>\S+)\] ${any(2)} (?:-?\d+/){4}\+?(?<duration_ms>\d+) (?:(?<status>\d+)|-1)`,
      String.raw`${any(6)} (?:\{[^}]*\} ){0,2}"(?<request>[^"]*)`,
    ),
    decode: (text): string => text.replace(/#(?=[\dA-F]{2})/g, '%'),
  },
  Envoy: {
    pattern: line(
      String.raw`\[(?<start_time>\S+)\] "(?<request>${any(3)})" (?<status>\d+) ${any(2)} (?<body_bytes_sent>\d+)`,
      String.raw`(?<duration_ms>\S+) \S+ "(?<x_forwarded_for>[^"]*)" "(?<user_agent>.*?)" "[^"]*" "(?<authority>[^"]*)"`,
    ),
  },
}

/** Reads a line of any format whose fields have fixed places. */
export function parseTextLine(text: string): Entry | Unreadable {
  const common = parseCommonLine(text)
  if (common !== UNKNOWN_FORMAT) return common
  for (const { pattern, decode } of Object.values(FORMATS)) {
    const fields = pattern.exec(text)?.groups
    if (fields) return entryOf(decode ? { ...fields, request: decode(fields.request ?? '') } : fields)
  }
  return UNKNOWN_FORMAT
}
