import { expect, test } from 'vitest'
import { CounterKeys } from '../../src/quota/counter-keys.ts'
import { charge, rule } from '../support/quota.ts'

const limit = rule(10)

test('callers that take turns have their keys cached', () => {
  const keys = new CounterKeys()
  const round = () => Array.from({ length: 4000 }, (_, caller) => keys.of(charge(limit, 1, `caller-${caller}`)))
  const [first, second, third] = [round(), round(), round()]
  expect(third.map(({ id }) => id)).toEqual(first.map(({ id }) => id))
  // Ids are salted. About 27 share a place with two others, and about 460 with one.
  expect(third.filter((key, caller) => key !== second[caller]).length).toBeLessThan(200)
})

test('a flood of one-time callers leaves a cached key in place', () => {
  const keys = new CounterKeys()
  const keyOf = (owner) => keys.of(charge(limit, 1, owner))
  keyOf('ann')
  const cached = keyOf('ann')
  for (let caller = 0; caller < 50_000; caller++) keyOf(`caller-${caller}`)
  expect(keyOf('ann')).toBe(cached)
})
