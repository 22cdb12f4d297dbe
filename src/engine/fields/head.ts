import querystring from 'node:querystring'
import { type Headers, headerValue } from '../../identity/headers.ts'
import type { FieldName } from '../../policy/matching/condition.ts'
import { headerItems } from '../classify/values.ts'
import { type Field, Fields, looseName, UNKNOWN, Unreadable, type Wanted, wantedFor } from './fields.ts'
import { readForm } from './form.ts'

/** What comes before a request's body. */
export interface Head {
  readonly headers: Headers
  readonly host: string
  readonly query: string
}

/** A query parameter, a header or a cookie. */
export function headField(name: FieldName, { headers, host, query }: Head): Field {
  const wanted = wantedFor(name)
  const fields = new Fields()
  if (name.kind === 'header') {
    const isNamed = name.name === 'host' || headerValue(headers, name.name) !== undefined
    for (const item of headerItems(name.name, headers, host)) fields.add(wanted, item, isNamed)
  } else if (name.kind === 'cookie') {
    readCookies([headers.cookie ?? []].flat().join(';'), wanted, fields)
  } else {
    try {
      readQuery(query, [wanted], fields, true)
    } catch (error) {
      if (error instanceof Unreadable) return UNKNOWN
      throw error
    }
  }
  return fields.get(name.key)
}

/** Throws `Unreadable`. */
export function readQuery(query: string, wanted: readonly Wanted[], fields: Fields, isNamed: boolean): void {
  if (query === '' || wanted.length === 0) return
  // Some services cut a query at a `#`, which no browser sends, and others do not.
  if (query.includes('#')) throw new Unreadable('its query holds a #')
  readForm(query, wanted, fields, isNamed)
}

/** Cookie parsers keep one of a repeated name, but not all the same one. */
function readCookies(header: string, wanted: Wanted, fields: Fields): void {
  for (const pair of header.split(';')) {
    const equalsAt = pair.indexOf('=')
    const name = pair.slice(0, Math.max(0, equalsAt)).trim()
    if (looseName(querystring.unescape(name)) !== wanted.looseSteps[0]) continue
    const value = pair.slice(equalsAt + 1).trim()
    const quoted = /^"(.*)"$/.exec(value)?.[1]
    // Python reads octal escapes between quotes.
    fields.add(
      wanted,
      quoted?.includes('\\') ? undefined : querystring.unescape(quoted ?? value),
      name === wanted.path[0],
    )
  }
}
