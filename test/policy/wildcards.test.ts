import fc from 'fast-check'
import { expect, test } from 'vitest'
import { commonPaths } from '../../src/policy/matching/overlap.ts'
import { parsePattern } from '../../src/policy/matching/pattern.ts'
import { enforce } from './harness.ts'

const patterns = ['/**', '/**/*.css', '/**/*.min.css', '/**/main.css', '/a/**', '/a/*', '/a/r-*.csv', '/a/**/{id}/edit']

test.each([
  ['/x.css', '/**/*.css'],
  ['/x/y/Z%2eCSS;v=1', '/**/*.css'],
  ['/x/y.min.css', '/**/*.min.css'],
  ['/x/main.css', '/**/main.css'],
  ['/x.css/y', '/**'],
  ['/a/b/x.css', '/a/**'],
  ['/a/r-.csv', '/a/r-*.csv'],
  ['/a/r.csv', '/a/*'],
  ['/a/1/edit', '/a/**/{id}/edit'],
  ['/a/b/c/1/edit', '/a/**/{id}/edit'],
  ['/a/edit', '/a/*'],
])('%s is %s, whatever the order', (path, name) => {
  for (const order of [patterns, patterns.toReversed()]) {
    expect(enforce(`endpoints: [{ match: ${JSON.stringify(order)} }]`).classify(`GET ${path}`).endpoint.name).toBe(name)
  }
})

test('the router, and the search for overlaps, agree with a regular expression', () => {
  const parts = fc.array(fc.constantFrom('a', 'ab', '*', 'a*', '*b', 'a*a*b'), { maxLength: 2 })
  const pattern = fc.tuple(parts, fc.option(parts)).map(([head, tail]) => [...head, ...(tail ? ['**', ...tail] : [])])
  const paths = fc.array(fc.array(fc.constantFrom('a', 'b', 'ab', 'aab', 'ba'), { maxLength: 5 }), { minLength: 30 })
  const fits = (pieces, path) => {
    const source = pieces.map((piece) => (piece === '**' ? '(/[^/]*)*' : `/${piece.replaceAll('*', '[^/]*')}`))
    return new RegExp(`^${source.join('')}$`).test(path.map((segment) => `/${segment}`).join(''))
  }
  const property = fc.property(pattern, pattern, paths, (a, b, sent) => {
    const [first, second] = [a, b].map((pieces) => `/${pieces.join('/')}`)
    const { classify } = enforce(`limits: { a: { match: ${first}, rate: 1/s }, b: { match: ${second}, rate: 1/s } }`)
    const common = commonPaths(parsePattern(first), parsePattern(second))
    expect(common.filter((path) => !fits(a, path) || !fits(b, path))).toEqual([])
    for (const path of sent) {
      const names = classify(`GET /${path.join('/')}`).charges.map(({ rule }) => rule.name)
      expect(names.join('')).toBe(`${fits(a, path) ? 'a' : ''}${fits(b, path) ? 'b' : ''}`)
      if (names.length === 2) expect(common).not.toEqual([])
    }
  })
  fc.assert(property, { seed: 1, numRuns: 80 })
})

test('a suffix escapes no wildcard, and a wildcard hides no literal', async () => {
  const { classify, exhaust } = enforce(`endpoints:
  - { match: "GET /**/*.css", exempt: true }
  - { match: [/search, /**/export, /**/*.php], cost: 20 }
limits: { doc: { match: "/**/doc/{id}", per: param.id, rate: 1/h, cost: 1 } }`)
  for (const path of ['/search.css', '/a/export.json', '/a/b.php/c.css', '/a/b.php%20'])
    expect(classify(`GET ${path}`), path).toMatchObject({ exempt: false, endpoint: { cost: 20 } })
  expect(['/a/b.css', '/b.css', '/a/b.CSS', '/a//b.css'].map((path) => classify(`GET ${path}`).exempt)).toEqual([
    ...[true, true, false, false],
  ])
  expect(await exhaust((i) => ['GET /doc/1', 'GET /doc/2', 'GET /a/b/doc/1.json'][i])).toEqual([2, 'doc'])
})

test.each([
  ['example.com', '(unmatched)', ''],
  ['badexample.com', '(unmatched)', ''],
  ['a.b.Example.com.:443', '*.example.com/**', 'sites'],
  ['a.eu.example.com', '*.eu.example.com/**', 'sites'],
  ['www.eu.example.com', 'www.eu.example.com/**', 'sites'],
  ['app.example.com', '*.example.com/**', 'sites,app'],
])('the host %s has the endpoint %s and the limits "%s"', (host, name, limits) => {
  const { endpoint, charges } = enforce(`endpoints:
  - { match: /**, host: "*.example.com" }
  - { match: /**, host: www.eu.example.com }
  - { match: /**, host: "*.eu.example.com" }
limits: { sites: { host: "*.example.com", rate: 1/s }, app: { host: app.example.com, rate: 1/s } }`).classify('GET /', {
    host,
  })
  expect([endpoint.name, charges.map(({ rule }) => rule.name).join()]).toEqual([name, limits])
})

test("a request has its endpoint's timeout, or else its upstream's", () => {
  const { classify } = enforce('endpoints: [{ match: /slow, timeout: 2min }, { match: /quick, timeout: 1s }]')
  expect(['/slow', '/slow.json', '/quick', '/'].map((path) => classify(`GET ${path}`).timeoutMs)).toEqual([
    ...[120_000, 120_000, 1000, 30_000],
  ])
})
