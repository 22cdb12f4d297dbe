import { BadValue } from '../errors.ts'
import { nearest } from '../text/wording.ts'
import { type Glob, matchesGlob } from './glob.ts'
import { commonText } from './overlap.ts'

const SOURCES = ['query', 'header', 'cookie', 'body', 'graphql'] as const

/** A part of a request that `when` or `per` names. */
export interface FieldName {
  readonly kind: (typeof SOURCES)[number]
  readonly name: string
  /** Such as `body.user.email`. */
  readonly key: string
}

/** One entry of a `when`. It holds if the field has any of its values. */
export interface Condition extends FieldName {
  readonly globs: readonly Glob[]
  /** What a service may take for one of them, to be compared with a value after `foldValue`. */
  readonly folded: readonly Glob[]
  /** For people. It shows `${NAME}`, and not the secret that the variable may hold. */
  readonly text: string
}

export const FIELDS = 'query.NAME, header.NAME, cookie.NAME, body.PATH or graphql.field'
export const GRAPHQL_FIELD = 'graphql.field'

export const HEADER_NAME = /^[\w!#$%&'*+.^`|~-]+$/
const NAMES = { query: /./, header: HEADER_NAME, cookie: /^[^\s;=]+$/, body: /^[^.]+(?:\.[^.]+)*$/, graphql: /^field$/ }
const FLAGS = [
  ['true', '1', 'yes', 'on', 't', 'y'],
  ['false', '0', 'no', 'off', 'f', 'n'],
]

/** Throws `BadValue`. */
export function parseFieldName(written: string): FieldName {
  const [first = '', ...rest] = written.split('.')
  const kind = SOURCES.find((source): boolean => source === first.toLowerCase())
  let name = rest.join('.')
  if (kind === 'header') name = name.toLowerCase()
  if (kind === 'body') name = name.replace(/\[([^[\]]+)\]/g, '.$1')
  if (kind && NAMES[kind].test(name)) return { kind, name, key: `${kind}.${name}` }
  const guess = kind ? undefined : nearest(first, SOURCES)
  throw new BadValue(`expected ${FIELDS}${guess ? `; did you mean "${[guess, ...rest].join('.')}"?` : ''}`)
}

/** Throws `BadValue`. */
export function conditionOn(field: FieldName, values: readonly string[], shown: readonly string[]): Condition {
  const isGraphql = field.kind === 'graphql'
  if (isGraphql && !values.every((value): boolean => /^(?:\*|[_a-z]\w*)$/i.test(value)))
    throw new BadValue('expected the name of a root field, such as checkout')
  const globs = values.map((value): Glob => value.split('*'))
  const folded = globs.flatMap((glob): Glob[] => {
    if (glob.length > 1) return [glob.map(foldText)]
    const value = foldValue(glob[0] as string)
    return (FLAGS.find(([flag]): boolean => flag === value) ?? [value]).map((each): Glob => [each])
  })
  return { ...field, globs, folded: isGraphql ? globs : folded, text: `${field.key}=${shown.join('|')}` }
}

/** Without the spellings that most services take for the same value: extra spaces, and zeros before a number. */
export function plainValue(value: string): string {
  return value
    .trim()
    .replace(/\s+/g, ' ')
    .replace(/^\+?0*(?=\d{1,40}$)/, '')
}

/** One spelling for the values that a service or its database may take for the same, such as `Bob`, `ｂob` and `bób`. */
export function foldValue(value: string): string {
  return plainValue(foldText(value.split('\0', 1)[0] as string))
}

function foldText(text: string): string {
  const bare = text.normalize('NFKD').replace(/[\u0300-\u036f]|\p{DI}|(?!\s)\p{Cc}/gu, '')
  return bare.toUpperCase().toLowerCase()
}

export function isInBody({ kind }: { readonly kind: string }): boolean {
  return kind === 'body' || kind === 'graphql'
}

/** Whether no one value of some field meets both. */
export function excludes(a: readonly Condition[], b: readonly Condition[]): boolean {
  const overlap = (one: Condition, other: Condition): boolean =>
    one.folded.some((glob): boolean => other.folded.some((each): boolean => commonText(glob, each) !== undefined))
  return a.some((one): boolean => b.some((other): boolean => one.key === other.key && !overlap(one, other)))
}

/** Whether whatever meets `a` meets `b`. */
export function implies(a: readonly Condition[], b: readonly Condition[]): boolean {
  const isWithin = (one: Condition, other: Condition): boolean =>
    one.globs.every((glob): boolean => other.globs.some((each): boolean => matchesGlob(each, glob.join('*'))))
  return b.every((other): boolean => a.some((one): boolean => one.key === other.key && isWithin(one, other)))
}

/** Negative when `a` is the narrower: it has more conditions, or else fewer with a `*`. */
export function byConditions(a: readonly Condition[], b: readonly Condition[]): number {
  const starred = (conditions: readonly Condition[]): number =>
    conditions.filter(({ globs }): boolean => globs.some(({ length }): boolean => length > 1)).length
  return b.length - a.length || starred(a) - starred(b)
}

/** Such as ` when query.s=* and graphql.field=checkout|login`. Empty for none. */
export function describeWhen(conditions: readonly Condition[]): string {
  return conditions.length === 0 ? '' : ` when ${conditions.map(({ text }): string => text).join(' and ')}`
}
