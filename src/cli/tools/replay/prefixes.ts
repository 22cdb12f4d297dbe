import { stripVTControlCharacters } from 'node:util'
import { parseObject } from '../json.ts'

const ISO_TIME = String.raw`\d{4}-\d\d-\d\dT[\d:.,]+(?:Z|[+-]\d\d:?\d\d)`
const BSD_TIME = String.raw`[A-Z][a-z]{2} +\d\d? [\d:.]+`
const JOURNAL_TIME = String.raw`[A-Z][a-z]{2} \d{4}-\d\d-\d\d [\d:.]+ [\w+-]+`
/** `docker compose logs` and `docker service logs`. */
const CONTAINER = String.raw`[\w.@-]+ +\|(?: |$)`
/** The host, if there is one, and the program. */
const SYSLOG_SOURCE = String.raw`(?:[\w.:-]+ )??[\w./-]+(?:\[\d+\])?: `

/** What a carrier of logs puts before each line, outermost first. */
const PREFIXES = [
  CONTAINER,
  // kubectl logs --prefix
  String.raw`\[pod/\S+\] `,
  // docker logs --timestamps, and a Kubernetes node's files
  `${ISO_TIME} (?!${SYSLOG_SOURCE})(?:std(?:out|err) F )?`,
  // Syslog as RFC 5424 has it
  String.raw`<\d+>1 (?:\S+ ){5}(?:-|(?:\[(?:[^\]\\]|\\.)*\])+) `,
  // Syslog as RFC 3164, rsyslog's files and journalctl have it, whole or in part
  String.raw`<\d+>`,
  String.raw`(?:${BSD_TIME}|${ISO_TIME}|${JOURNAL_TIME}) (?:${SYSLOG_SOURCE})?|[\w./-]+\[\d+\]: `,
  // Compose, when systemd runs it
  CONTAINER,
]
const PREFIX = new RegExp(`^${PREFIXES.map((prefix): string => `(?:${prefix})?`).join('')}`)

/** The line as its server wrote it. */
export function withoutPrefix(line: string): string {
  const text = line.startsWith('{"log":') ? fromDockerFile(line) : line
  const plain = text.includes('\x1b') ? stripVTControlCharacters(text) : text
  return plain.trim().replace(PREFIX, '').trim()
}

/** Docker's own files wrap each line in JSON. */
function fromDockerFile(line: string): string {
  const { log, stream } = parseObject(line) ?? {}
  return typeof log === 'string' && stream ? log.replace(/[\r\n]/g, ' ') : line
}
