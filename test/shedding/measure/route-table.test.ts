import { expect, test } from 'vitest'
import { RouteTable } from '../../../src/shedding/measure/route-table.ts'
import { ROUTES } from '../../../src/shedding/tuning.ts'
import { seededRandom } from '../../support/random.ts'
import { sheddingFor, workOf } from '../support.ts'

function learner() {
  const { shedding, clock } = sheddingFor({ default: {} })
  return {
    clock,
    call: (path: string) => shedding.acquire(workOf('interactive', { path }), () => {}),
    visit(...paths: string[]) {
      for (const path of paths) this.call(path).release('answered')
    },
    routes: () => shedding.status(true)[0].bottlenecks.flatMap(({ routes }) => routes.map(({ route }) => route)),
  }
}

/** A different word for each number, which does not look like an id. */
const word = (number: number) => `w${number.toString(10).replace(/\d/g, (digit) => 'ghijklmnop'[digit])}`

test.each([
  ['ids', '/users/*/orders', ['/users/7/orders', '/users/3f2b8c1e-9d4a-4b6f-8a2e-5c7d9e0f1a2b/orders']],
  ['hashes', '/commits/*', ['/commits/deadbeef', '/commits/9fceb02d0ae598e95dc970b74767f19372d61af8']],
  ['file names', '/static/*.js', ['/static/app.js', '/static/vendor.4f9a2c.js']],
  ['segments past the sixth', '/a/b/c/d/e/f/**', ['/a/b/c/d/e/f/g', '/a/b/c/d/e/f/h/i']],
])('%s collapse into %s', (_, template, paths) => {
  const world = learner()
  world.visit(...paths)
  expect(world.routes()).toEqual([`GET ${template}`])
})

test('words, versions and scripts stay apart', () => {
  const world = learner()
  const paths = ['/v1/users', '/v2/users', '/v2/orders', '/cart.php', '/search.php']
  world.visit(...paths)
  expect(world.routes()).toEqual(paths.map((path) => `GET ${path}`))
})

test('too many names in one place are taken for data, and the names already known are kept', () => {
  const world = learner()
  world.visit('/users/me', ...Array.from({ length: 500 }, (_, index) => `/users/${word(index)}`), '/users/me')
  expect(world.routes()).toHaveLength(ROUTES.maxSiblings + 1)
  expect(world.routes().slice(0, 2)).toEqual(['GET /users/*', 'GET /users/me'])
})

test('a million random paths stay within the bound, and a known route keeps its place', () => {
  const table = new RouteTable()
  const random = seededRandom(1)
  const words = Array.from({ length: 40 }, (_, index) => word(index))
  const pick = (count: number) => Math.floor(random() * count)
  const checkout = workOf('interactive', { path: '/cart/checkout' })
  const known = table.find(checkout)
  for (let each = 0; each < 1_000_000; each++) {
    table.find({ ...checkout, segments: Array.from({ length: 1 + pick(8) }, () => words[pick(words.length)]) })
  }
  expect(table.find(checkout)).toBe(known)
  // The one more is `GET /**`, for the paths that found no room.
  expect(table.byKey.size).toBeLessThanOrEqual(ROUTES.max + 1)
})

test('a route that was called once is forgotten before a busy one, and none while a call is open', () => {
  const world = learner()
  world.visit('/scanned', ...Array(50).fill('/busy'))
  world.call('/poll')
  world.clock.advance(3 * ROUTES.keptMsPerCall)
  expect(world.routes().sort()).toEqual(['GET /busy', 'GET /poll'])
  world.clock.advance(ROUTES.maxKeptMs)
  expect(world.routes()).toEqual(['GET /poll'])
})
