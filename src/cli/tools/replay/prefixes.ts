import { stripVTControlCharacters } from 'node:util'

const ISO_TIME = String.raw`\d{4}-\d\d-\d\dT[\d:.,]+(?:Z|[+-]\d\d:?\d\d)`
const SYSLOG_TIME = String.raw`(?:[A-Z][a-z]{2} +\d\d? [\d:.]+|${ISO_TIME})`

/** What a carrier of logs puts before each line, outermost first. */
const PREFIXES = [
  // docker compose logs
  String.raw`[\w.-]+ +\|(?: |$)`,
  // docker logs --timestamps, and a Kubernetes node's files. A syslog line may start with the same kind of time.
  String.raw`${ISO_TIME} (?!(?:\S+ )?[\w./-]+(?:\[\d+\])?: )(?:std(?:out|err) F )?`,
  // Syslog as RFC 5424 has it, and as RFC 3164, rsyslog's files and journalctl do.
  String.raw`<\d+>1 (?:\S+ ){5}(?:-|(?:\[(?:[^\]\\]|\\.)*\])+) `,
  String.raw`(?:<\d+>)?(?:${SYSLOG_TIME} (?:\S+ )??[\w./-]+(?:\[\d+\])?: |[\w./-]+\[\d+\]: )?`,
]
const PREFIX = new RegExp(`^${PREFIXES.map((prefix): string => `(?:${prefix})?`).join('')}`)

/** The line as its server wrote it. */
export function withoutPrefix(line: string): string {
  const plain = line.includes('\x1b') ? stripVTControlCharacters(line) : line
  return plain.trim().replace(PREFIX, '').trim()
}
