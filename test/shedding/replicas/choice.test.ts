import { expect, test } from 'vitest'
import { Route } from '../../../src/shedding/measure/route.ts'
import { ReplicaSet } from '../../../src/shedding/replicas/replica-set.ts'
import { VirtualClock } from '../../../src/virtual-clock.ts'

const routeIn = (bottleneckId) => Object.assign(new Route('item', `GET /${bottleneckId}`, 'bulk'), { bottleneckId })

function twoReplicas() {
  const clock = new VirtualClock()
  const changes = []
  const replicas = new ReplicaSet(clock, (url, state) => changes.push(`${url} ${state}`))
  replicas.configure(['a', 'b'])
  return { replicas, clock, changes }
}

test('long polls that a replica holds do not keep other calls from it', () => {
  const { replicas } = twoReplicas()
  const [item, poll] = [routeIn(1), routeIn(2)]
  for (let each = 0; each < 100; each++) replicas.pick(poll, 'b', false)
  const urls = Array.from({ length: 10 }, () => replicas.pick(item, undefined, false).url)
  expect(urls.filter((url) => url === 'a')).toHaveLength(5)
})

test.each([
  ['ejected while its sibling has room', false, ['b ejected']],
  ['kept while the service is short of room', true, []],
])('a replica that fails one call in three is %s', (_, crowded, expected) => {
  const { replicas, changes } = twoReplicas()
  const route = routeIn(1)
  for (let call = 0; call < 60; call++) {
    replicas.pick(route, 'b', crowded).end('answered')
    replicas.pick(route, 'a', crowded).end(call % 3 === 0 ? 'failed' : 'answered')
  }
  expect(changes).toEqual(expected)
})

test.each([
  ['one call in ten', 10, false],
  ['the only ones', 1, true],
])('when critical calls are %s, a replica that is twice as slow gets over a tenth of them', (_, every, gets) => {
  const { replicas, clock } = twoReplicas()
  const [bulk, critical] = [routeIn(1), Object.assign(new Route('item', 'GET /', 'critical'), { bottleneckId: 1 })]
  for (let call = 0; call < 400; call++) {
    const { url, end } = replicas.pick(bulk, call % 2 ? 'a' : 'b', false)
    clock.advance(url === 'a' ? 100 : 200)
    end('answered')
  }
  const urls = Array.from({ length: 120 }, (_, call) => replicas.pick(call % every ? bulk : critical, undefined, false))
    .filter((_, call) => call % every === 0)
    .map(({ url }) => url)
  expect(urls.filter((url) => url === 'b').length > urls.length / 10).toBe(gets)
})
