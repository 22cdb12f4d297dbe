import fc from 'fast-check'
import { describe, expect, test, vi } from 'vitest'
import { MAX_WAITING_PER_COUNTER } from '../../src/engine/waiting/quota-queues.ts'
import { controllerWith } from './rig.ts'

const BUDGET = 1000

test('with the memory store, admission and refusal are both decided before `begin` returns', () => {
  const { arrive } = controllerWith('limits: { a: { rate: 1/h } }')
  expect([arrive().heard, arrive().heard]).toEqual([['admitted'], ['quota']])
})

test('a denial, and a shed at the screen, never ask the store', () => {
  const { arrive, asked, clock } = controllerWith(
    'limits: { a: { rate: 1000000/h }, closed: { match: /closed, rate: deny } }',
    { timeout: '500ms' },
  )
  expect([arrive('/closed').heard, asked.count]).toEqual([['denied'], 0])
  const flood = Array.from({ length: 2000 }, () => {
    clock.advance(1)
    const before = asked.count
    return `${arrive().heard} ${asked.count - before}`
  })
  expect(new Set(flood.filter((each) => each.startsWith('upstream')))).toEqual(new Set(['upstream 0']))
})

test('shadow limits, denials and shedding are reported, and the request goes on', () => {
  const { arrive, clock } = controllerWith(`
shedding: { shadow: true }
limits:
  trial: { match: /trial, rate: 1/h, shadow: true }
  closed: { match: /closed, rate: deny, shadow: true }`)
  arrive('/trial').exit('answered')
  expect(arrive('/trial').heard).toEqual(['would quota trial', 'admitted'])
  expect(arrive('/closed').heard).toEqual(['would denied closed', 'admitted'])
  const flood = Array.from({ length: 2000 }, () => {
    clock.advance(1)
    return arrive().heard.join()
  })
  expect(flood).toContain('would upstream ,admitted')
  expect(flood.every((heard) => heard.endsWith('admitted'))).toBe(true)
})

describe.each([false, true])('under a limit on failures, with a distant store: %s', (distant) => {
  async function crowd(size, rules = '') {
    const rig = controllerWith(`limits: { login: { rate: 2/h, count: [401] }, ${rules} }`, { distant, timeout: '5s' })
    const pass = async (ms) => {
      for (let step = 0; step < 10; step++) await Promise.resolve(rig.clock.advance(ms / 10))
    }
    const calls = Array.from({ length: size }, () => rig.arrive())
    await pass(0)
    const answer = (call, status) => {
      call.exit('answered', { status, complete: true })
      return pass(0)
    }
    return { ...rig, calls, pass, answer, heard: () => calls.map(({ heard }) => heard.join()) }
  }

  test('overlapping calls go on in order as others succeed, and are refused once enough have failed', async () => {
    const { calls, answer, heard } = await crowd(6)
    await answer(calls[0], 200)
    expect(heard()).toEqual(['admitted', 'admitted', 'admitted', '', '', ''])
    await answer(calls[1], 401)
    expect(heard().slice(3)).toEqual(['', '', ''])
    await answer(calls[2], 401)
    expect(heard().slice(3)).toEqual(['quota', 'quota', 'quota'])
  })

  test('a client that leaves while it waits pays nothing, and holds nobody up', async () => {
    const { calls, answer, heard, counter } = await crowd(4, 'all: { rate: 100/month }')
    calls[2].withdraw()
    await answer(calls[0], 200)
    expect(heard().slice(2)).toEqual(['', 'admitted'])
    expect(await counter('all')).toMatchObject({ remaining: 97 })
  })

  test('a call that another limit refuses does not wait', async () => {
    expect((await crowd(3, 'all: { rate: 2/month }')).heard()[2]).toBe('quota')
  })

  test("the wait is bounded in number and by the upstream's timeout, and a crowd asks no more than one", async () => {
    const { calls, pass, heard, asked } = await crowd(2 + MAX_WAITING_PER_COUNTER + 3)
    const refused = () => heard().filter((each) => each === 'quota').length
    expect(refused()).toBe(3)
    const before = asked.count
    await pass(1000)
    expect(asked.count - before).toBeLessThanOrEqual(40)
    await pass(4100)
    expect(refused()).toBe(MAX_WAITING_PER_COUNTER + 3)
    expect(calls[2].balances).toMatchObject([{ waitMs: 1000 }])
  })
})

test.each([
  ['count: [200]', 302, 'admitted'],
  ['count: { except: 3xx }', 303, 'admitted'],
  ['count: 2xx, ban: 1h', 302, 'admitted'],
  ['count: 2xx', 500, 'quota'],
  ['count: { except: 304 }', 304, 'quota'],
])('under %s, a call that overlaps one answered %i ends as %s', (settings, status, outcome) => {
  const { arrive, clock } = controllerWith(`limits: { login: { rate: 1/h, ${settings} } }`)
  const [first, second] = [arrive(), arrive()]
  first.answered(status)
  clock.advance(1)
  expect(second.heard).toEqual([outcome])
})

test('a shadow limit on failures does not report overlapping calls', () => {
  const { arrive } = controllerWith('limits: { login: { rate: 1/h, count: [401], shadow: true } }')
  expect([arrive().heard, arrive().heard]).toEqual([['admitted'], ['admitted']])
})

test('a paced request holds no slot while it waits, and is not admitted once it has left', () => {
  const { arrive, clock, load } = controllerWith('limits: { a: { rate: 1/s, algorithm: leaky-bucket, maxDelay: 5s } }')
  arrive().exit('answered')
  const [waiting, leaving] = [arrive(), arrive()]
  leaving.withdraw()
  clock.advance(999)
  expect([waiting.heard, load().inFlight]).toEqual([[], 0])
  clock.advance(5000)
  expect([waiting.heard, leaving.heard]).toEqual([['admitted'], []])
})

test.each([
  ['failed', 'no slot', 0],
  ['unreachable', 'a slot for its retry', 1],
])('a trial of a replica whose calls ended as %s has %s, and counts towards the maximum', (outcome, _, held) => {
  const { arrive, clock, controller, load } = controllerWith('')
  const shedding = controller.admitter
  const urls = ['http://a', 'http://b']
  shedding.setReplicas('default', urls)
  const send = (outcomeAt) => {
    const admission = arrive()
    const call = admission.pickReplica(undefined, urls)
    const slots = shedding.status(false)[0].bottlenecks[0].inFlight
    const seen = [call.url, slots, load().inFlight]
    admission.exit(call.end(outcomeAt[call.url] ?? 'answered'))
    return seen.join()
  }
  const seen = new Set()
  for (let index = 0; index < 2000; index++) {
    const ejected = !shedding.isInUse('default', 'http://a')
    const each = send({ 'http://a': outcome })
    if (ejected) seen.add(each)
    clock.advance(10)
  }
  expect(seen).toEqual(new Set(['http://b,1,1', `http://a,${held},1`]))
})

test('a request that needs its slot again is refused when its patience ends, and never goes on without one', () => {
  const { arrive, clock, load } = controllerWith('', { timeout: '500ms' })
  const [hasty, patient] = [0, 20_000].map((patienceMs) => {
    const admission = arrive()
    admission.release('unmeasured')
    return { admission, patienceMs, heard: [] }
  })
  const [holder] = [arrive(), arrive()]
  for (const { admission, patienceMs, heard } of [hasty, patient]) {
    admission.retakeSlot(patienceMs, (refusal) => heard.push(refusal?.reason ?? 'slot'))
  }
  clock.advance(10_000)
  expect([hasty.heard, patient.heard]).toEqual([['upstream'], []])
  holder.exit('answered')
  clock.advance(1000)
  expect([patient.heard, load().queued]).toEqual([['slot'], 0])
})

test("a fault in one request's turn does not reach the request that freed the slot", () => {
  const { arrive } = controllerWith('')
  const [first] = [arrive(), arrive()]
  const faulty = arrive('/', () => {
    throw new Error('bug')
  })
  first.exit('answered')
  expect(faulty.heard).toEqual(['admitted', 'bug'])
})

test('in any order of events, every slot, lease and place comes back, and only what was admitted is paid for', async () => {
  const steps = fc.array(fc.tuple(fc.constantFrom('arrive', 'arrive', 'leave', 'stream', 'retake', 'wait'), fc.nat()), {
    maxLength: 80,
    size: 'max',
  })
  const property = fc.asyncProperty(
    steps,
    fc.boolean(),
    fc.constantFrom('0', '2s'),
    async (script, distant, maxDelay) => {
      const rules = `limits: { paid: { rate: ${BUDGET}/month, algorithm: fixed-window }, open: { concurrent: 6, maxDelay: ${maxDelay} } }`
      const { arrive, counter, controller, clock, load } = controllerWith(rules, { distant, timeout: '500ms' })
      const admissions = []
      const isIn = (admission) => admission?.heard.includes('admitted') && !admission.left
      const leave = (admission) => {
        if (admission.heard.includes('admitted')) admission.exit('answered')
        else admission.withdraw()
        admission.left ??= admission.heard.length
      }
      for (const [step, pick] of script) {
        const admission = admissions[pick % admissions.length]
        if (step === 'arrive') admissions.push(arrive())
        else if (step === 'wait') await Promise.resolve(clock.advance(pick % 700))
        else if (step === 'leave' && admission) leave(admission)
        else if (isIn(admission) && !admission.released) {
          admission.released = true
          admission.release('unmeasured')
          admission.openStream()
          if (step === 'retake') admission.retakeSlot(pick % 3000, () => {})
        }
        expect(load().inFlight).toBeLessThanOrEqual(2)
      }
      for (const admission of [...admissions, ...admissions]) leave(admission)
      await Promise.resolve()

      expect(admissions.filter(({ heard, left }) => heard.length > 1 || heard.length !== left)).toEqual([])
      expect([load().inFlight, load().queued, controller.streams.get('default') ?? 0]).toEqual([0, 0, 0])
      expect(await counter('open')).toBeUndefined()
      const admitted = admissions.filter(({ heard }) => heard.includes('admitted')).length
      expect((await counter('paid'))?.remaining ?? BUDGET).toBe(BUDGET - admitted)
    },
  )
  await fc.assert(property, { seed: 7, numRuns: 200 })
})

test("an endpoint's timeout bounds its wait for a slot, whether it is shorter or longer than the upstream's", () => {
  const { arrive, clock } = controllerWith(
    'endpoints: [{ match: /slow, timeout: 2min }, { match: /quick, timeout: 1s }]',
    { timeout: '10s' },
  )
  const calls = ['/', '/', '/slow', '/', '/quick'].map((target) => arrive(target)).slice(2)
  const after = (ms) => {
    clock.advance(ms)
    return calls.map(({ heard }) => heard.join())
  }
  expect(after(1200)).toEqual(['', '', 'upstream'])
  expect(after(100_000)).toEqual(['', 'upstream', 'upstream'])
  expect(after(20_000)[0]).toBe('upstream')
})

test('a request is screened once: before its body is read, unless the body may change its class', async () => {
  const { arrive, controller } = controllerWith(`endpoints: [{ match: /rpc, when: { body.a: b }, priority: bulk }]
limits: { l: { match: /login, per: body.name, rate: 9/s } }`)
  const screen = vi.spyOn(controller.admitter, 'screen')
  for (const [target, early] of [
    ['/login', 1],
    ['/rpc', 0],
  ]) {
    screen.mockClear()
    const admission = arrive(target, undefined, undefined, true)
    expect([admission.heard, screen.mock.calls.length]).toEqual([['read'], early])
    admission.resume(await admission.request.unread.withBody(Buffer.from('a=b')))
    expect([admission.heard, screen.mock.calls.length]).toEqual([['read', 'admitted'], 1])
  }
})
