import { type Headers, headerValue } from '../../identity/headers.ts'
import { plainValue } from '../../policy/matching/condition.ts'
import { normalizeHost } from '../../policy/matching/host.ts'
import { normalizeText } from '../../policy/matching/target.ts'

// The values that a request gives a part of a limit's `per`.

/** Each of these holds one value, whose commas are part of it. Node keeps only the first of a repeat, but for cookies. */
const SINGLE_VALUED = new Set([
  ...['authorization', 'proxy-authorization', 'cookie', 'user-agent', 'referer', 'from', 'content-type'],
  ...['if-modified-since', 'if-unmodified-since'],
])
/** Lists in form, but one fact: every browser of a family has some of the same items. */
const BRAND_LIST = /^sec-ch-ua/
const HOSTS = new Set(['host', 'x-forwarded-host'])
/** Text up to a comma, but for those of a date or inside quotes or brackets. The bounds keep the search linear. */
const LIST_ITEM =
  /(?:"[^"]{0,256}"|\([^()]{0,256}\)|\[[^[\]]{0,256}\]|\{[^{}]{0,256}\}|(?:mon|tue|wed|thu|fri|sat|sun),(?= \d\d \w{3} \d{4} )|[^,])+/gi

export function headerValues(name: string, headers: Headers, host: string): string[] {
  return distinct(headerItems(name, headers, host).map((item): string => item.toLowerCase()))
}

export function headerItems(name: string, headers: Headers, host: string): string[] {
  const lines = name === 'host' ? [host] : linesOf(name, headers)
  const isList = !SINGLE_VALUED.has(name) && !BRAND_LIST.test(name)
  const values = lines.flatMap((line): string | string[] =>
    isList && line.includes(',') ? (line.match(LIST_ITEM) ?? []) : line,
  )
  return values.map((value): string => (HOSTS.has(name) ? normalizeHost(value.trim()) : value.trim()))
}

/** CGI and its heirs read x_team as x-team. */
function linesOf(name: string, headers: Headers): string[] {
  const lines: string[] = []
  for (const sent in headers) {
    const isSame = sent === name || (sent.length === name.length && sent.replaceAll('_', '-') === name)
    if (isSame) lines.push(headerValue(headers, sent) ?? '')
  }
  return lines
}

export function queryValues(name: string, query: string): string[] {
  const decode = (text: string): string => normalizeText(text.replaceAll('+', ' '))
  const values: string[] = []
  for (const pair of query.split('&')) {
    const equalsAt = pair.indexOf('=')
    const key = equalsAt < 0 ? undefined : decode(pair.slice(pair.startsWith(';') ? 1 : 0, equalsAt))
    // Many frameworks read id[]=1 and id[0]=1 as id.
    if (key === name || key?.startsWith(`${name}[`)) values.push(decode(pair.slice(equalsAt + 1).split('#')[0] ?? ''))
  }
  return distinct(values)
}

export function distinct(values: readonly string[]): string[] {
  const plain = new Set<string>()
  for (const value of values) plain.add(plainValue(value))
  plain.delete('')
  return [...plain]
}
