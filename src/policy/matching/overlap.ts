import { type Glob, matchesGlob } from './glob.ts'
import { globAt, type Pattern } from './pattern.ts'

/** Stands for a segment or method that no pattern names. */
export const OTHER = ''
/** Stands for what a star matches. */
const FILLER = '\0'

/** A few paths that both patterns match, spelling no more than they ask for. Empty if there is none. */
export function commonPaths(a: Pattern, b: Pattern): string[][] {
  const least = Math.max(a.segments.length + a.tailLength, b.segments.length + b.tailLength)
  if ([a, b].some(({ rest, segments }): boolean => !rest && segments.length < least)) return []
  const apart = Math.max(a.segments.length, b.segments.length) + Math.max(a.tailLength, b.tailLength)
  const lengths = a.rest && b.rest ? [...new Set([least, apart, apart + 1, apart + 2])] : [least]
  return lengths.flatMap((length): string[][] => {
    const path: string[] = []
    for (let index = 0; index < length; index++) {
      const segment = commonText(globAt(a, index, length), globAt(b, index, length))
      if (segment === undefined) return []
      path.push(segment)
    }
    return [path]
  })
}

/** A text that both match, if there is one. An absent glob matches any. */
export function commonText(a: Glob | undefined, b: Glob | undefined): string | undefined {
  if (!a || !b) return (a ?? b)?.join(FILLER) ?? OTHER
  const longer = (index: number): string | undefined =>
    (a.at(index) as string).length > (b.at(index) as string).length ? a.at(index) : b.at(index)
  const merged = [longer(0), ...a.slice(1, -1), ...b.slice(1, -1), longer(-1)]
  const text = ([a, b].find(({ length }): boolean => length === 1) ?? merged).join(FILLER)
  return matchesGlob(a, text) && matchesGlob(b, text) ? text : undefined
}
