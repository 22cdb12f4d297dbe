import type { Operation } from './operations.ts'
import type { Structure } from './structure.ts'

/** An operation, with its path in words. */
export interface Clues extends Structure {
  readonly method: string
  readonly isRead: boolean
  readonly isTokenUrl: boolean
  /** The path's fixed parts: `/v1/paymentIntents/{id}:capture` has `v1`, `payment intents` and `capture`. */
  readonly steps: readonly string[]
  readonly last: string
  readonly hasId: boolean
  /** Whether the path ends in a parameter, and so names one thing. */
  readonly isItem: boolean
  /** The first word of its operationId or summary. */
  readonly verb: string
}

const FILE_SUFFIX = /\.(?:json|xml|csv|php|\{[^{}]*\})$/i
const PARAMETER = /\{[^{}]*\}|(?<=\/):\w+/g

export function cluesOf({ method, path, title, isTokenUrl, structure }: Operation): Clues {
  const bare = path
    .replace(/\{?[?#].*/s, '')
    .replace(/\/$/, '')
    .replace(FILE_SUFFIX, '')
    .replace(PARAMETER, '{}')
  const steps = bare.split(/[/:.]/).map(wordsOf).filter(Boolean)
  return {
    ...structure,
    method,
    isRead: ['GET', 'HEAD', 'OPTIONS', 'QUERY'].includes(method),
    isTokenUrl,
    steps,
    last: steps.at(-1) ?? '',
    hasId: bare.includes('{}'),
    isItem: /\{\}\)?$/.test(bare),
    verb: wordsOf(title).split(' ')[0] ?? '',
  }
}

/** `getUserReports`, `user_reports` and `user-reports` all hold the word `reports`. */
function wordsOf(text: string): string {
  return text
    .replace(/([a-z\d])([A-Z])/g, '$1 $2')
    .replace(/[\W_]+/g, ' ')
    .toLowerCase()
    .trim()
}

export function has(names: readonly string[], pattern: RegExp): boolean {
  return names.some((name): boolean => pattern.test(name))
}
