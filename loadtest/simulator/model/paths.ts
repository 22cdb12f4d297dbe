import type { Random } from '../../../src/clock.ts'
import { routeOf, type Stream } from '../scenario.ts'

const LETTERS = 'abcdefghijklmnopqrstuvwxyz'

/** Such as `/item/8412` or `/search/ab12f9c0`, so that a gateway has to find the route among the ids. */
export function pathOf(stream: Stream, random: Random): string {
  if (stream.randomPaths) return `/${word(random)}/${word(random)}`
  const route = stream.looksLike ?? routeOf(stream)
  if (route !== 'search') return `/${route}/${Math.floor(random() * 100_000)}`
  const hash = Math.floor(random() * 2 ** 32).toString(16)
  return `/${route}/${hash.padStart(8, '0')}`
}

/** Letters only, so that it does not look like an id. */
function word(random: Random): string {
  let text = ''
  for (let left = 4 + Math.floor(5 * random()); left > 0; left--) text += LETTERS[Math.floor(random() * LETTERS.length)]
  return text
}
