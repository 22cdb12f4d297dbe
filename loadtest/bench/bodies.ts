// How long the body readers hold the event loop, for ordinary bodies and for the hardest that fit `bodyReadSize`.
import { gzipSync } from 'node:zlib'
import { systemClock } from '../../src/clock.ts'
import { Classifier } from '../../src/engine/classify/classify.ts'
import type { Classified } from '../../src/engine/request.ts'
import { parsePolicy } from '../../src/policy/load.ts'
import { figure, table } from '../harness/output.ts'

const POLICY = `upstream: http://127.0.0.1:1
endpoints:
  - { match: /, when: { graphql.field: checkout }, priority: critical }
  - { match: /, when: { graphql.field: report }, priority: bulk, cost: 50 }
limits: { account: { per: body.variables.name, rate: 1M/h } }`

const policy = parsePolicy(POLICY, 'policy.yaml', {})
const FORM = { 'content-type': 'application/x-www-form-urlencoded' }
const MULTIPART = { 'content-type': 'multipart/form-data; boundary=B' }
const PART = '--B\r\nContent-Disposition: form-data; name="a"'
const CHECKOUT = '"query":"mutation Pay($name: String) { checkout(name: $name) { id total } }"'

/** As long as is read, with `unit` repeated in its middle. */
function filled(start: string, unit: string, end = ''): string {
  const room = policy.server.bodyReadBytes - start.length - end.length
  return start + unit.repeat(room / Buffer.byteLength(unit)) + end
}

const repeated = (count: number, unit: (index: number) => string): string =>
  Array.from({ length: count }, (_, index): string => unit(index)).join('')

const BODIES: [name: string, body: () => string | Buffer, headers?: Record<string, string>][] = [
  ['Ordinary mutation', (): string => `{${CHECKOUT},"variables":{"name":"bob"}}`],
  ['Ordinary mutation with an image', (): string => filled(`{${CHECKOUT},"image":"`, 'QUJD', '"}')],
  ['JSON: nesting', (): string => filled('{"a":', '[')],
  ['JSON: numbers', (): string => filled('{"a":[', '0,', '0]}')],
  ['JSON: empty objects', (): string => filled('[', '{},', '{}]')],
  ['JSON: repeated names', (): string => filled('{', '"variables":{"name":1},', '"a":1}')],
  ['JSON: a long name', (): string => filled('{"', 'a_', '":1}')],
  ['JSON: escapes', (): string => filled('{"query":"', '\\"', '"}')],
  [
    'JSON: text that grows when folded',
    (): string => filled('[', `{"variables":{"name":"${'ﷺ'.repeat(3000)}"}},`, '{}]'),
  ],
  ['JSON: gzip bomb', (): Buffer => gzipSync(Buffer.alloc(2 ** 25, ' ')), { 'content-encoding': 'gzip' }],
  ['Form: parameters', (): string => filled('a', '&a'), FORM],
  ['Form: brackets', (): string => filled('a', `&a${'[_'.repeat(420)}`), FORM],
  ['Form: spaces', (): string => filled('a', `&query=${'+'.repeat(10 ** 6)}`), FORM],
  ['Form: broken escapes', (): string => filled('a', `&query=${'%E9%'.repeat(250_000)}`), FORM],
  ['Multipart: parts', (): string => filled('', `${PART}\r\n\r\n${'x'.repeat(8400)}\r\n`, '--B--'), MULTIPART],
  ['Multipart: near delimiters', (): string => filled(`${PART}\r\n\r\n`, '\r\n--', '\r\n--B--'), MULTIPART],
  ['GraphQL: nesting', (): string => `{"query":"${'{a'.repeat(200_000)}"}`],
  ['GraphQL: comments', (): string => `{"query":"${'#\\n'.repeat(250_000)}{a}"}`],
  ['GraphQL: aliases', (): string => `{"query":"{${repeated(16_000, (index): string => `a${index}:report `)}}"}`],
  [
    'GraphQL: fragments that double',
    (): string =>
      `{"query":"{...f0}${repeated(4000, (index): string => `fragment f${index} on Q{...f${index + 1}...f${index + 1}}`)}fragment f4000 on Q{report}"}`,
  ],
  ['GraphQL: a batch', (): string => filled('[', `{"query":"{${'a '.repeat(4000)}}"},`, '{}]')],
]

const ignore = (): void => {}
const classifier = new Classifier(policy, { clock: systemClock, log: { info: ignore, warn: ignore, error: ignore } })
const rounds = process.argv.includes('--once') ? 1 : 5
const rows: string[][] = []
for (const [name, body, given] of BODIES) {
  const bytes = Buffer.from(body())
  const headers = { 'content-type': 'application/json', ...given }
  const timesMs: number[] = []
  let request: Classified | undefined
  for (let round = 0; round < rounds; round++) {
    const startMs = performance.now()
    const head = classifier.classify({ method: 'POST', target: '/', headers, peer: '192.0.2.1' }) as Classified
    request = await head.unread?.withBody(bytes)
    timesMs.push(performance.now() - startMs)
  }
  const medianMs = timesMs.sort((a, b): number => a - b)[Math.floor(rounds / 2)] as number
  rows.push([name, `${request?.priority}`, figure(bytes.length / 1024, 1), figure(medianMs, 2)])
}
console.log(table(['Body', 'Class', 'KiB', 'Median ms'], rows, 2))
