import { expect, test } from 'vitest'
import { ALGORITHMS, charge, DAY, HOUR, MINUTE, rule, SECOND } from '../support/quota.ts'
import { FIXED, onBothStores } from './both-stores.ts'

const banning = (changes = {}, periodMs = MINUTE) => charge(rule(2, periodMs, { banMs: HOUR, ...changes }))
const FAILURES = { settlement: { counts: (status) => status === 401, limitsFailures: true } }

onBothStores((open) => {
  test.each(ALGORITHMS)(
    'a %s bans at its first refusal, for as long as it says, however often it is asked',
    async (algorithm) => {
      const { ask, granted, wait } = open()
      const one = banning({ algorithm, maxDelayMs: 30 * SECOND })
      expect(await granted(2, one)).toBe(2)
      expect((await ask(one)).balances).toEqual([{ remaining: 0, exceeded: 'rate', waitMs: HOUR, fullInMs: HOUR }])
      await wait(HOUR - 1)
      expect(await ask({ ...one, cost: 0 })).toMatchObject({
        kind: 'exceeded',
        balances: [{ remaining: 0, waitMs: 1 }],
      })
      expect(await granted(1, { ...one, owner: 'bob' })).toBe(1)
      await wait(1)
      expect(await granted(2, one)).toBe(2)
    },
  )

  test('the wait is the longer of the ban and the limit, and other limits are not charged', async () => {
    const { ask, granted, left } = open()
    const [daily, other] = [banning(FIXED, DAY), rule(10, DAY, { name: 'other' })]
    await granted(3, charge(other), daily)
    expect([(await ask(daily)).balances[0].waitMs, await left(other)]).toEqual([DAY, 8])
  })

  test('using a limit up, a refusal by another, and one for concurrency ban nobody', async () => {
    const { ask, granted, wait } = open()
    const [one, tight] = [banning({ concurrent: 1 }), charge(rule(1, DAY, { name: 'tight' }))]
    const held = await ask(one, tight)
    expect((await ask(one)).balances[0].exceeded).toBe('concurrent')
    held.settle()
    ;(await ask(one)).settle()
    await wait(MINUTE)
    expect([await granted(2, one, tight), await granted(1, one)]).toEqual([0, 1])
  })

  test('a limit on failures bans for failures, and not for calls that await their answers', async () => {
    const { ask } = open()
    const login = banning(FAILURES)
    for (const status of [200, 401]) {
      const grants = [await ask(login), await ask(login)]
      expect((await ask(login)).balances[0].awaitsAnswers).toBe(true)
      for (const grant of grants) grant.answered(status)
    }
    expect((await ask(login)).balances[0]).toEqual({ remaining: 0, exceeded: 'rate', waitMs: HOUR, fullInMs: HOUR })
  })

  test('a shadow limit reports its ban, refuses nothing, and counts nothing under it', async () => {
    const { ask, granted, wait } = open()
    const trial = banning({ shadow: true })
    expect(await granted(3, trial)).toBe(3)
    await wait(HOUR - 1)
    const grant = await ask(trial)
    expect(grant).toMatchObject({ kind: 'granted', balances: [{ exceeded: 'rate', waitMs: 1 }] })
    grant.settle()
    await wait(1)
    expect((await ask(trial)).balances).toMatchObject([{ exceeded: undefined, remaining: 1 }])
  })

  test('a reset, a shorter ban and the end of the setting each end a ban', async () => {
    const { store, granted, wait } = open()
    for (const owner of ['ann', 'bob', 'cat']) await granted(3, { ...banning(), owner })
    await store.reset('ann')
    expect(await granted(1, banning())).toBe(1)
    await wait(10 * MINUTE)
    const changed = (owner, banMs) => granted(1, { ...banning({ banMs }), owner })
    expect([await changed('bob', 10 * MINUTE), await changed('cat', undefined), await changed('cat', HOUR)]).toEqual([
      1, 1, 0,
    ])
  })

  test('a reset of named counters leaves the others of their group', async () => {
    const { store, granted } = open()
    const [first, second] = ['first', 'second'].map((name) => ({
      ...banning({ name }),
      owner: undefined,
      subject: 'x',
    }))
    for (const each of [first, second]) await granted(3, each)
    const named = ['first', 'first!'].map((limit) => ({ limit, owner: undefined, subject: 'x' }))
    expect((await store.inspect(named)).map(({ limit }) => limit)).toEqual(['first', 'first!'])
    await store.reset(named)
    expect([await granted(1, first), await granted(1, second)]).toEqual([1, 0])
  })
})
