import { z } from 'zod'
import { BadValue } from '../errors.ts'
import { HEADER_NAME } from '../matching/condition.ts'
import { PRIORITIES } from '../priority.ts'
import { listOf, nearest } from '../text/wording.ts'
import { parseAmount, parseDurationMs } from './units.ts'

// Every scalar arrives as a string. Each schema's error text says what it expects; validate.ts makes the sentence.

interface ScalarOptions {
  /** What an editor should accept. The default is any string. */
  readonly json?: Record<string, unknown>
  /** The value may hold a credential, so no error repeats it. */
  readonly secret?: boolean
}

const NUMERIC = { type: ['number', 'string'] }
const FROM_ENVIRONMENT = { type: 'string', pattern: '\\$\\{' }

export function scalar<T>(expected: string, parse: (text: string) => T, options: ScalarOptions = {}): z.ZodType<T> {
  return z
    .string({ error: expected })
    .meta(options.json ?? {})
    .transform((text, context): T => {
      try {
        return parse(text)
      } catch (error) {
        if (!(error instanceof BadValue)) throw error
        const message = error.message || `expected ${expected}`
        context.issues.push({ code: 'custom', input: text, message, params: { secret: options.secret } })
        return z.NEVER
      }
    })
}

/** For a parser: rejects the value unless it holds, by default with what the scalar expects. */
export function demand(condition: unknown, message = ''): asserts condition {
  if (!condition) throw new BadValue(message)
}

/** A map with these keys and no others. */
export function fields<Shape extends z.ZodRawShape>(shape: Shape): z.ZodObject<Shape, z.core.$strict> {
  const keys = Object.keys(shape)
  return z.strictObject(shape, {
    error: ({ code }): string => (code === 'unrecognized_keys' ? keys.join(' ') : `a map of ${listOf(keys, 'and')}`),
  })
}

/** An item is undefined only where validation has reported it and taken it out. */
export function list<T>(item: z.ZodType<T>, expected: string): z.ZodType<(T | undefined)[]> {
  return z.array(item.optional(), { error: expected })
}

export function named<T>(item: z.ZodType<T>, expected: string): z.ZodType<Record<string, T | undefined>> {
  return z.record(z.string(), item.optional(), { error: expected })
}

export function oneOrMany<T>(item: z.ZodType<T>): z.ZodType<T[]> {
  const many = z.array(item, { error: 'a list of them' }).min(1, 'expected at least one item')
  return z.union([item.transform((one): T[] => [one]), many])
}

/** Any letter case will do, and `_` or a space for `-`. */
export function choice<const T extends string>(choices: readonly T[]): z.ZodType<T> {
  const plain = (word: string): string => word.toLowerCase().replace(/[-_ ]/g, '')
  const parse = (text: string): T => {
    const chosen = choices.find((candidate): boolean => plain(candidate) === plain(text))
    const guess = nearest(text, choices)
    demand(chosen, `expected ${listOf(choices)}${guess ? `; did you mean "${guess}"?` : ''}`)
    return chosen
  }
  const offered = choices.map((word): string | number => (/^\d+$/.test(word) ? Number(word) : word))
  const anyCase = choices.map((word): string =>
    word.replace(/[a-z]/gi, (c): string => `[${c.toLowerCase()}${c.toUpperCase()}]`),
  )
  const anyOf = [{ enum: offered }, { type: 'string', pattern: `^(${anyCase.join('|')})$` }, FROM_ENVIRONMENT]
  return scalar(listOf(choices), parse, { json: { ...NUMERIC, anyOf } })
}

export function matching(expected: string, pattern: RegExp, options: ScalarOptions = {}): z.ZodType<string> {
  const parse = (text: string): string => {
    demand(pattern.test(text))
    return text
  }
  return scalar(expected, parse, { json: NUMERIC, ...options })
}

export function numeric(
  expected: string,
  parse: (text: string) => number,
  isValid: (value: number) => boolean,
): z.ZodType<number> {
  const parseValid = (text: string): number => {
    const value = parse(text)
    demand(isValid(value))
    return value
  }
  return scalar(expected, parseValid, { json: NUMERIC })
}

export const NAME = /^[A-Za-z0-9_][\w.-]{0,63}$/
export const NAME_RULE = 'up to 64 letters, digits, "_", "-" and "."'

export const text = matching('some text', /./)
export const secret = matching('a value that is not empty', /./, { secret: true })
export const filePath = matching('the path of a file', /^.+$/, { secret: true })
export const headerName = matching('a header name, such as x-api-key', HEADER_NAME, { secret: true }).transform(
  (name): string => name.toLowerCase(),
)
export const priority = choice(PRIORITIES)
export const amount = scalar('a number', parseAmount, { json: NUMERIC })
export const positiveAmount = numeric('a number above 0', parseAmount, (value): boolean => value > 0)
export const count = numeric('a whole number above 0', parseAmount, (n): boolean => n > 0 && Number.isInteger(n))
export const duration = scalar('a duration such as 30s', parseDurationMs, { json: NUMERIC })
export const timeout = numeric('a duration above 0, such as 30s', parseDurationMs, (ms): boolean => ms > 0)
export const flag = scalar(
  'true or false',
  (word): boolean => {
    demand(/^(true|yes|on|false|no|off)$/i.test(word))
    return /^(true|yes|on)$/i.test(word)
  },
  { json: { type: ['boolean', 'string'] } },
)
