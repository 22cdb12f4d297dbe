import type { Pattern } from '../../../policy/matching/pattern.ts'
import type { Operation } from './operations.ts'
import type { Structure } from './structure.ts'

/** An operation, with its path in words. */
export interface Clues extends Structure {
  readonly method: string
  readonly isRead: boolean
  readonly isTokenUrl: boolean
  /** The path's fixed parts: `/v1/paymentIntents/{id}:capture` has `v1`, `payment intents` and `capture`. */
  readonly steps: readonly string[]
  /** The same, and those of its base path. */
  readonly stepsWithBase: readonly string[]
  readonly last: string
  /** The steps that lead to the last, with no parameter between: `export` in `/shops/{id}/export/orders`. */
  readonly leading: readonly string[]
  readonly hasId: boolean
  /** Whether the path ends in a parameter, and so names one thing. */
  readonly isItem: boolean
  /** The first word of its operationId or summary. */
  readonly verb: string
}

const FILE_SUFFIX = /\.(?:json|xml|csv|php|\{[^{}]*\})$/i
const PARAMETER = /\{[^{}]*\}|(?<=\/):\w+/g

export function cluesOf({ method, path, title, isTokenUrl, structure }: Operation, pattern: Pattern): Clues {
  const bare = path
    .replace(/\{?[?#].*/s, '')
    .replace(/\/$/, '')
    .replace(FILE_SUFFIX, '')
    .replace(PARAMETER, '{}')
  const steps = stepsOf(bare)
  return {
    ...structure,
    method,
    isRead: ['GET', 'HEAD', 'OPTIONS', 'QUERY'].includes(method),
    isTokenUrl,
    steps,
    // A pattern widens `{id}:simulate` to `{id}`, so it may lack some of the path's words.
    stepsWithBase: [...stepsOf(pattern.path.replace(PARAMETER, '')), ...steps],
    last: steps.at(-1) ?? '',
    leading: stepsOf(bare.split('{}').at(-1) ?? '').slice(0, -1),
    hasId: bare.includes('{}'),
    isItem: /\{\}\)?$/.test(bare),
    verb: wordsOf(title).split(' ')[0] ?? '',
  }
}

function stepsOf(path: string): string[] {
  return path.split(/[/:.]/).map(wordsOf).filter(Boolean)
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
