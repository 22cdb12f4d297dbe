import { distance } from 'fastest-levenshtein'

const MAX_LISTED = 20

/** `a, b or c`. */
export function listOf(names: readonly string[], conjunction = 'or'): string {
  if (names.length > MAX_LISTED) return `${names.slice(0, MAX_LISTED).join(', ')}, …`
  return names.length < 2 ? names.join('') : `${names.slice(0, -1).join(', ')} ${conjunction} ${names.at(-1)}`
}

/** The choice that `written` is most likely a slip for, if any is close. */
export function nearest(written: string, choices: readonly string[]): string | undefined {
  const plain = (name: string): string => name.toLowerCase().replace(/[_-]/g, '')
  const lettersOf = (name: string): string => [...name].sort().join('')
  const wanted = plain(written)
  let best: string | undefined
  let bestDistance = Math.max(wanted.length < 4 ? 1 : 2, Math.floor(wanted.length / 3)) + 1
  for (const choice of choices) {
    const found = distance(wanted, plain(choice))
    // Two swapped letters are one slip.
    const edits = found === 2 && lettersOf(wanted) === lettersOf(plain(choice)) ? 1 : found
    if (edits < bestDistance) [best, bestDistance] = [choice, edits]
  }
  return best
}

/** What would be right in place of `written`. */
export function advice(written: string, choices: readonly string[]): string {
  if (choices.length === 0) return 'the policy defines none'
  const guess = nearest(written, choices)
  return guess === undefined ? `expected ${listOf(choices)}` : `did you mean "${guess}"?`
}
