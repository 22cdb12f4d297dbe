import querystring from 'node:querystring'
import { type Fields, looseName, MAX_NAME_LENGTH, Unreadable, type Wanted } from './fields.ts'
import { readJsonInText } from './json.ts'

const MAX_PARAMETERS = 10_000
/** Of a name, or of a value that a rule needs. Decoding takes many times as much memory. */
const MAX_ENCODED_LENGTH = 2 ** 20
/** Whatever follows these in a name cannot make it a wanted one. */
const MAX_BRACKETS = 8

/** Reads a query string or a URL-encoded body into `fields`. Throws `Unreadable`. */
export function readForm(text: string, wanted: readonly Wanted[], fields: Fields, isNamed: boolean): void {
  if (/%u[\da-f]{4}/i.test(text)) throw new Unreadable('it has %u escapes, which only some services decode')
  let count = 0
  const add = (pair: string, isAsWritten: boolean): void => {
    if (++count > MAX_PARAMETERS) throw new Unreadable('it has too many parameters')
    const equalsAt = pair.includes('=') ? pair.indexOf('=') : pair.length
    addParameter(decode(pair.slice(0, equalsAt)), () => decode(pair.slice(equalsAt + 1)), wanted, fields, isAsWritten)
  }
  for (const pair of text.split('&', MAX_PARAMETERS + 1)) {
    add(pair, isNamed)
    // Older parsers split at a semicolon too.
    if (pair.includes(';')) for (const part of pair.split(';', MAX_PARAMETERS + 1)) add(part, false)
  }
}

/** For a URL-encoded or multipart field. `user[email]` and `user.email` both stand for a path. */
export function addParameter(
  name: string,
  value: () => string | undefined,
  wanted: readonly Wanted[],
  fields: Fields,
  isNamed: boolean,
): void {
  // PHP drops spaces before a name and all after a NUL, and Rack drops brackets before it.
  const bare = name.replace(/^[ [\]]+/, '').slice(0, MAX_NAME_LENGTH)
  const pieces = (bare.split('\0', 1)[0] as string).split('[', MAX_BRACKETS)
  const prefixes = pieces.map((_, index): string => looseName(pieces.slice(0, index + 1).join('[')))
  for (const each of wanted) {
    const { path, loosePrefixes } = each
    const end = prefixes.indexOf(loosePrefixes.at(-1) as string)
    const parentAt = loosePrefixes.indexOf(prefixes.at(-1) as string)
    if (end >= 0) {
      // `name[]` is a list of values, and `name[key]` an object.
      const isText = pieces.slice(end + 1).every((piece): boolean => /^\d*\]$/.test(piece))
      fields.add(each, isText ? value() : undefined, isNamed && isSpeltAs(name, path))
    } else if (parentAt >= 0) {
      fields.doubt(each)
      readJsonInText(value() ?? '', each, parentAt + 1, fields)
    }
  }
}

function isSpeltAs(name: string, [first, ...rest]: readonly string[]): boolean {
  return name === [first, ...rest].join('.') || name === first + rest.map((step): string => `[${step}]`).join('')
}

function decode(text: string): string {
  if (text.length > MAX_ENCODED_LENGTH) throw new Unreadable('one of its parameters is too long')
  return querystring.unescape(text.split('+').join(' '))
}
