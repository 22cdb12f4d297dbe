import { METHODS } from 'node:http'
import { BadValue } from '../errors.ts'
import { nearest } from '../text/wording.ts'
import { type Glob, matchesGlob } from './glob.ts'
import { hasDotSegment, normalizeText } from './target.ts'

export interface Pattern {
  /** As written, with the method in capitals. */
  readonly text: string
  readonly method: string | undefined
  readonly path: string
  /** Up to any `**`: normalized literals, and undefined for each `{name}` or segment with a `*`. */
  readonly segments: readonly (string | undefined)[]
  /** Whether it has `**`. */
  readonly rest: boolean
  /** How many segments follow `**`. Their positions are negative, and count from the path's end. */
  readonly tailLength: number
  /** By position, what `segments` leaves unsaid: segments such as `*.css`, and the literals after `**`. */
  readonly globs: ReadonlyMap<number, Glob>
  /** The position of each `{name}`. */
  readonly params: ReadonlyMap<string, number>
}

const MAX_LENGTH = 2048
export const MAX_SEGMENTS = MAX_LENGTH / 2
const PARAM = /^\{([^{}\s]+)\}$/

/** Throws `BadValue`. */
export function parsePattern(written: string): Pattern {
  if (written.length > MAX_LENGTH) throw new BadValue(`expected at most ${MAX_LENGTH} characters`)
  const [, verb, path] = /^(?:([a-z-]+)\s+)?(\/.*)$/i.exec(written) ?? []
  if (path === undefined) throw new BadValue('expected [METHOD ]/path, such as GET /users/{id} or /reports/**')
  const method = verb?.toUpperCase()
  if (method !== undefined && !METHODS.includes(method)) {
    const guess = nearest(method, METHODS)
    throw new BadValue(`expected an HTTP method, or none for any${guess ? `; did you mean "${guess}"?` : ''}`)
  }
  if (/[?#;\\]/.test(path)) throw new BadValue('expected a path with no "?", "#", ";" or "\\": matching ignores them')
  if (/[\s,]\s*\/|,\s/.test(path)) throw new BadValue('expected one pattern; write several as a list, such as [/a, /b]')
  if (hasDotSegment(path)) throw new BadValue('expected no "." or ".." segment: such requests get 400')
  const pieces = path.split('/').filter((piece): boolean => piece !== '')
  const restAt = pieces.indexOf('**')
  if (restAt !== pieces.lastIndexOf('**')) throw new BadValue('expected ** only once')
  const segments: (string | undefined)[] = Array(restAt < 0 ? pieces.length : restAt).fill(undefined)
  const globs = new Map<number, Glob>()
  const params = new Map<string, number>()
  for (const [index, piece] of pieces.entries()) {
    if (index === restAt || piece === '*') continue
    const position = index < segments.length ? index : index - pieces.length
    const name = PARAM.exec(piece)?.[1]
    if (name !== undefined) {
      if (params.has(name)) throw new BadValue('expected a different name in each {name}')
      params.set(name, position)
    } else if (position < 0 || piece.includes('*')) globs.set(position, parseSegment(piece))
    else segments[position] = parseSegment(piece)[0]
  }
  const text = method ? `${method} ${path}` : path
  const tailLength = restAt < 0 ? 0 : pieces.length - restAt - 1
  return { text, method, path, segments, rest: restAt >= 0, tailLength, globs, params }
}

function parseSegment(piece: string): Glob {
  if (piece.includes('**')) throw new BadValue('expected ** to be a whole segment, as in /**/*.css')
  if (/[{}]/.test(piece)) throw new BadValue('expected {name} to be a whole segment')
  if (/^:\w+$/.test(piece)) throw new BadValue(`expected {${piece.slice(1)}} for a parameter, or %3A for a plain colon`)
  return piece.split('*').map(normalizeText)
}

/** Whether a path that agrees with the pattern's `segments` agrees with the rest of it too. */
export function fitsGlobs({ segments, tailLength, globs }: Pattern, path: readonly string[]): boolean {
  if (path.length < segments.length + tailLength) return false
  for (const [position, glob] of globs) if (!matchesGlob(glob, path.at(position) as string)) return false
  return true
}

/** What the pattern asks of this segment of a path of this length. Undefined if any will do. */
export function globAt({ segments, globs }: Pattern, index: number, length: number): Glob | undefined {
  const literal = segments[index]
  return literal === undefined ? (globs.get(index) ?? globs.get(index - length)) : [literal]
}

/** Accepts only the paths that spell the pattern's literals and slashes as it does. */
export function exactSpelling({ path }: Pattern): RegExp {
  const spell = (piece: string): string => {
    if (piece === '**') return path.endsWith('**') ? '(?:/[^/;]+)*/?' : '(?:/[^/;]+)*'
    if (PARAM.test(piece) || piece === '*') return '/[^/;]+'
    const onTheWire = piece.replace(/[^!-~]+/g, (text): string => encodeURIComponent(Buffer.from(text).toString()))
    const spellings = [...new Set([piece, onTheWire])].map((text): string =>
      // Only a glob's ends are compared, since a search for its middle could take time in the square of the path.
      text.replace(/[$()+.[\]^|]/g, '\\$&').replace(/\*(?:.*\*)?/, '[^/;]*'),
    )
    return `/(?:${spellings.join('|')})`
  }
  return new RegExp(`^${path.split('/').slice(1).map(spell).join('')}$`)
}

/** Whether the pattern applies to this method. GET covers HEAD. */
export function coversMethod({ method: wanted }: Pattern, method: string): boolean {
  return wanted === undefined || wanted === method || (wanted === 'GET' && method === 'HEAD')
}

/** Negative when `a` is the more specific of two patterns that match one request. */
export function bySpecificity(a: Pattern, b: Pattern): number {
  for (let index = 0; index <= Math.max(a.segments.length, b.segments.length); index++) {
    const difference = breadthAt(a, index) - breadthAt(b, index)
    if (difference !== 0) return difference
  }
  for (let position = -1; position >= -Math.max(a.tailLength, b.tailLength); position--) {
    const difference = breadthAt(a, position) - breadthAt(b, position)
    if (difference !== 0) return difference
  }
  return methodBreadth(a) - methodBreadth(b)
}

function breadthAt({ segments, rest, tailLength, globs }: Pattern, position: number): number {
  if (position >= segments.length || position < -tailLength) return rest ? 3 : 2
  const glob = globs.get(position)
  if (!glob) return segments[position] === undefined ? 1 : 0
  // Between a literal and `{name}`, and narrower the more that it spells.
  return glob.length === 1 ? 0 : 1 / (1 + glob.join('').length)
}

function methodBreadth({ method }: Pattern): number {
  if (method === undefined) return 2
  return method === 'GET' ? 1 : 0
}

export const EVERYTHING = parsePattern('/**')
