import { stripVTControlCharacters } from 'node:util'

const ISO_TIME = String.raw`\d{4}-\d\d-\d\dT[\d:.,]+(?:Z|[+-]\d\d:?\d\d)`
const BSD_TIME = String.raw`[A-Z][a-z]{2} +\d\d? [\d:.]+`
/** The host, if there is one, and the program. */
const SYSLOG_SOURCE = String.raw`(?:[\w.:-]+ )??[\w./-]+(?:\[\d+\])?: `

/** What a carrier of logs puts before each line, outermost first. */
const PREFIXES = [
  // docker compose logs
  String.raw`[\w.-]+ +\|(?: |$)`,
  // docker logs --timestamps, and a Kubernetes node's files
  `${ISO_TIME} (?!${SYSLOG_SOURCE})(?:std(?:out|err) F )?`,
  // Syslog as RFC 5424 has it
  String.raw`<\d+>1 (?:\S+ ){5}(?:-|(?:\[(?:[^\]\\]|\\.)*\])+) `,
  // Syslog as RFC 3164, rsyslog's files and journalctl have it, whole or in part
  String.raw`<\d+>`,
  String.raw`(?:${BSD_TIME}|${ISO_TIME}) (?:${SYSLOG_SOURCE})?|[\w./-]+\[\d+\]: `,
]
const PREFIX = new RegExp(`^${PREFIXES.map((prefix): string => `(?:${prefix})?`).join('')}`)

/** The line as its server wrote it. */
export function withoutPrefix(line: string): string {
  const plain = line.includes('\x1b') ? stripVTControlCharacters(line) : line
  return plain.trim().replace(PREFIX, '').trim()
}
