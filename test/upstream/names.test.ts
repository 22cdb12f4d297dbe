import { setImmediate as turn } from 'node:timers/promises'
import { expect, test } from 'vitest'
import { seededRandom } from '../support/random.ts'
import { NAME, resolverWith } from '../support/resolver.ts'
import { upstreamsFor } from './rig.ts'

// Nothing here connects: a name with one family is only looked up.
const POLICY = `upstream: http://${NAME}:3000`
const at = (...ends) => ends.map((end) => `127.0.0.${end}`)

async function watching(answer) {
  const resolver = resolverWith(answer)
  const rig = upstreamsFor(POLICY)
  await turn()
  const wait = async (seconds) => {
    for (let second = 0; second < seconds; second++) {
      rig.clock.advance(1000)
      await turn()
    }
  }
  return { ...rig, resolver, wait, addresses: () => rig.replicas().map(({ url }) => new URL(url).hostname) }
}

test("addresses come and go within two seconds, under one limiter and the fleet's one key", async () => {
  const { resolver, wait, addresses, replicas, shedding } = await watching(at(3, 2))
  const shared = [...shedding.shared]
  expect(addresses()).toEqual(at(2, 3))
  resolver.answer = at(4, 3)
  await wait(2)
  expect(addresses()).toEqual(at(3, 4))
  expect(replicas().map(({ state }) => state)).toEqual(['healthy', 'warming'])
  expect([...shedding.shared.keys()]).toEqual([`http://${NAME}:3000`])
  expect(shedding.shared.get(shared[0][0])).toBe(shared[0][1])
})

test.each([['ENOTFOUND'], ['EAI_AGAIN'], [[]]])('a look-up that gives %j keeps the last answer', async (failure) => {
  const { resolver, wait, addresses, logs, load } = await watching(at(2, 3))
  resolver.answer = failure
  await wait(60)
  load(`${POLICY}\ntiers: { anonymous: { rate: 1/s } }`)
  expect(addresses()).toEqual(at(2, 3))
  resolver.answer = at(4)
  await wait(2)
  expect(addresses()).toEqual(at(4))
  expect(logs.map(({ message }) => message)).toEqual([
    "the upstream's name does not resolve",
    "the upstream's name resolves again",
  ])
})

test('a look-up that hangs holds the start for a second, and no others pile up behind it', async () => {
  const { resolver, wait, addresses, upstreams, logs } = await watching(undefined)
  const started = upstreams.settled()
  await wait(1)
  await started
  expect(addresses()).toEqual([NAME])
  resolver.answer = at(2)
  await wait(29)
  expect([resolver.asked, logs[0].code]).toEqual([1, 'ETIMEDOUT'])
  await wait(2)
  expect(addresses()).toEqual(at(2))
})

test('a name that a reload removes is looked up no more', async () => {
  const { resolver, wait, load } = await watching(at(2))
  load('upstream: http://127.0.0.1:3000')
  await wait(10)
  expect(resolver.asked).toBe(1)
})

test.each([1, 2, 3])(
  'answers that rotate give a steady set, and a move still shows in ten seconds (seed %i)',
  async (seed) => {
    const random = seededRandom(seed)
    const pool = at(10, 11, 12, 13, 14, 15, 16, 17)
    const someOfPool = () => {
      const left = [...pool]
      return Array.from({ length: 4 }, () => left.splice(Math.floor(random() * left.length), 1)[0])
    }
    const { resolver, wait, addresses, logs } = await watching(someOfPool)
    await wait(20)
    for (let round = 0; round < 20; round++) {
      await wait(2)
      expect(addresses()).toEqual(pool)
    }
    resolver.answer = at(2)
    await wait(10)
    expect([addresses(), logs]).toEqual([at(2), []])
  },
)

test('a move and its rollback are not taken for rotation', async () => {
  const { resolver, wait, addresses } = await watching(at(2))
  for (const end of [3, 2, 3]) {
    resolver.answer = at(end)
    await wait(2)
    expect(addresses()).toEqual(at(end))
  }
})
