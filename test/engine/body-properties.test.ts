import { spawnSync } from 'node:child_process'
import fc from 'fast-check'
import { buildSchema, execute, parse } from 'graphql'
import { expect, test } from 'vitest'
import { BodyMemory } from '../../src/engine/body-memory.ts'
import { ReadingPace } from '../../src/engine/reading-pace.ts'
import { foldValue } from '../../src/policy/matching/condition.ts'
import { VirtualClock } from '../../src/virtual-clock.ts'
import { enforce } from '../policy/harness.ts'
import { FORM, JSON_TYPE, MULTIPART, multipart, part } from './bodies.ts'

const readerFor = (policy) => {
  const { classify } = enforce(policy)
  return (body, headers = JSON_TYPE) => classify('POST /', headers).unread.withBody(Buffer.from(body))
}
const PER_NAME = 'limits: { l: { per: body.user.name, rate: 1M/h } }'
const subjectOf = (value) => `${foldValue(value).length}:${foldValue(value)}`
const subjectsOf = ({ charges }) => charges.map(({ subject }) => subject)
const name = fc
  .string({ unit: 'grapheme', minLength: 1 })
  .filter((text) => foldValue(text) !== '' && !text.includes('\ufffd'))

test('whatever surrounds it, the field of a well-formed body is read exactly, in each format', async () => {
  const read = readerFor(PER_NAME)
  const property = fc.asyncProperty(name, fc.jsonValue(), fc.nat(2), async (value, noise, indent) => {
    const other = JSON.stringify(noise)
    const form = new FormData()
    for (const entry of [
      ['a', other],
      ['user[name]', value],
      ['file', new Blob([other])],
    ])
      form.append(...entry)
    const encoded = new Response(form)
    const bodies = [
      [JSON.stringify({ a: noise, user: { b: noise, name: value }, c: other }, null, indent)],
      [`${new URLSearchParams({ a: other, 'user[name]': value })}`, FORM],
      [await encoded.arrayBuffer(), Object.fromEntries(encoded.headers)],
    ]
    for (const body of bodies) expect(subjectsOf(await read(...body))).toEqual([subjectOf(value)])
  })
  await fc.assert(property, { seed: 1, numRuns: 50 })
})

test('however a body is damaged, what another parser finds in it is charged, or the shared counter is', async () => {
  const read = readerFor(PER_NAME)
  const formats = [
    [JSON_TYPE, '{"a":["x\\"",1],"user":{"name":"bob"},"b":{"name":"eve"}}', (text) => [JSON.parse(text).user.name]],
    [FORM, 'a=x&user[name]=bob&b=eve', (text) => new URLSearchParams(text).getAll('user[name]')],
    [
      MULTIPART,
      multipart(part('a', 'x', '; filename="f"'), part('user[name]', 'bob')),
      async (text) => (await new Response(text, { headers: MULTIPART }).formData()).getAll('user[name]'),
    ],
  ]
  const pieces = fc.constantFrom('', ...'"\\{}[],:&=;%+ \r\n-', '\r\n', '--B', 'user', '"name":"x",', '\\u0061', '%61')
  const edits = fc.array(fc.tuple(fc.nat(), fc.nat(3), pieces), { maxLength: 3 })
  let found = 0
  const property = fc.asyncProperty(fc.constantFrom(...formats), edits, async ([headers, whole, other], changes) => {
    let text = whole
    for (const [at, cut, piece] of changes)
      text = text.slice(0, at % text.length) + piece + text.slice((at % text.length) + cut)
    const subjects = subjectsOf(await read(text, headers))
    const values = await (async () => other(text))().catch(() => [])
    for (const value of values.filter((each) => typeof each === 'string' && foldValue(each) !== '')) {
      found++
      if (!subjects.includes('?')) expect(subjects).toContain(subjectOf(value))
    }
  })
  await fc.assert(property, { seed: 2, numRuns: 900 })
  expect(found).toBeGreaterThan(300)
})

test("a document costs what graphql's own executor runs", async () => {
  const read = readerFor(`endpoints:
  - { match: /, when: { graphql.field: a }, priority: critical }
  - { match: /, when: { graphql.field: b }, priority: bulk, cost: 100 }`)
  const schema = buildSchema('type Query { a: Query, b: Query }')
  const { set } = fc.letrec((tie) => ({
    set: fc.array(tie('selection'), { minLength: 1, maxLength: 3 }).map((all) => `{ ${all.join(' ')} }`),
    selection: fc.oneof(
      { maxDepth: 3 },
      fc
        .constantFrom('a', 'b', 'x: a', 'y: b', '...F', '...G')
        .map((each) => (each[0] === '.' ? each : `${each} { b }`)),
      tie('set').map((inner) => `... on Query ${inner}`),
    ),
  }))
  const property = fc.asyncProperty(
    set,
    set,
    set,
    set,
    fc.constantFrom('P', 'Q'),
    async (p, q, f, g, operationName) => {
      const query = `query P ${p} query Q ${q} fragment F on Query ${f} fragment G on Query ${g}`
      let cost = 0
      const run = (price) => () => {
        cost += price
      }
      execute({ schema, document: parse(query), operationName, rootValue: { a: run(1), b: run(100) } })
      const priority = cost === 0 ? 'interactive' : cost < 100 ? 'critical' : 'bulk'
      expect(await read(JSON.stringify({ query, operationName }))).toMatchObject({ cost: cost || 1, priority })
    },
  )
  await fc.assert(property, { seed: 3, numRuns: 80 })
})

test('held bodies stay within their memory, and none goes while one over twice its size stays', () => {
  const property = fc.property(fc.array(fc.tuple(fc.nat(9), fc.nat(400)), { size: 'max', maxLength: 60 }), (steps) => {
    const memory = new BodyMemory(1000)
    const holders = Array.from({ length: 10 }, () => ({
      size: 0,
      evicted() {
        expect(Math.max(...holders.map(({ size }) => size))).toBeLessThan(2 * this.size)
        this.size = 0
      },
    }))
    for (const [index, bytes] of steps) {
      const holder = holders[index]
      holder.size = bytes % 7 === 0 ? 0 : holder.size + bytes
      if (holder.size === 0) memory.release(holder)
      else memory.add(holder, bytes)
      expect(memory.bytes).toBe(holders.reduce((sum, { size }) => sum + size, 0))
      expect(memory.bytes).toBeLessThanOrEqual(1000)
    }
  })
  fc.assert(property, { seed: 4, numRuns: 50 })
})

test('after slow reading, large bodies wait as long again, smallest first, and small ones never', () => {
  const timers = new VirtualClock()
  let busyMs = 0
  const pace = new ReadingPace({ nowMs: () => timers.nowMs() + busyMs, after: timers.after.bind(timers) })
  const begun = []
  const arrive = (bytes, takesMs) =>
    pace.inTurn(bytes, () => {
      begun.push([bytes, timers.nowMs()])
      pace.timed(() => {
        busyMs += takesMs
      })
    })
  arrive(8e6, 300)
  arrive(7e6, 300)
  arrive(1e6, 300).cancel()
  arrive(2e4, 100)
  arrive(100, 0)
  timers.advance(5000)
  expect(begun.map(([bytes, restedMs]) => `${bytes} after ${restedMs}`)).toEqual([
    ...['8000000 after 0', '100 after 0', '20000 after 290', '7000000 after 390'],
  ])
})

test('the hardest bodies of the largest size are read under a 128 MB heap, and earn nothing', () => {
  const command = ['--max-old-space-size=128', '--import', 'tsx', 'loadtest/bench/bodies.ts', '--once']
  const { status, stdout, stderr } = spawnSync(process.execPath, command, { encoding: 'utf8', timeout: 120_000 })
  expect([status, stderr]).toEqual([0, ''])
  expect(stdout.match(/\| (?:bulk|interactive) /g).length).toBeGreaterThan(15)
  expect(stdout.match(/^.*\| critical .*$/gm).filter((row) => !row.includes('Ordinary'))).toEqual([])
}, 120_000)
