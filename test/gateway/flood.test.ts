import { once } from 'node:events'
import { connect } from 'node:net'
import { setImmediate as nextTurn } from 'node:timers/promises'
import { Client, H2CClient, Pool } from 'undici'
import { expect, onTestFinished, test, vi } from 'vitest'
import { requestId } from '../../src/fastify/messages/request-id.ts'
import { parsePolicy } from '../../src/policy/load.ts'
import { Listener } from '../../src/proxy/listener/listener.ts'
import { RefusalPacer } from '../../src/proxy/listener/refusal-pacer.ts'
import { VirtualClock } from '../../src/virtual-clock.ts'
import { gatewayWith } from '../support/gateway.ts'

/** `turn` has that many requests refused in one turn of the event loop, and returns how many were answered in it. */
function pacing() {
  const clock = new VirtualClock()
  const pacer = new RefusalPacer(clock)
  let sent = 0
  return async function turn(refusals, lastsMs = 100) {
    const before = sent
    for (let count = 0; count < refusals; count++) {
      if (pacer.mustHold()) pacer.hold(() => sent++)
      else sent++
    }
    clock.advance(lastsMs)
    await nextTurn()
    return sent - before
  }
}

test.each([
  ['a steady few hundred a turn', [300, 300, 300, 300, 300, 300]],
  ['the backlogs of two pauses', [2000, 1000, 0, 0, 2000, 1000]],
])('refusals are sent at once when they are %s', async (_, refusals) => {
  const turn = pacing()
  for (const count of refusals) expect(await turn(count)).toBe(count)
})

test("a lasting flood's refusals are held, sent at an even pace, and none waits a second", async () => {
  const turn = pacing()
  for (let count = 0; count < 3; count++) expect(await turn(1000)).toBe(1000)
  expect(await turn(3384)).toBe(384 + 400)
  for (let count = 0; count < 10; count++) expect(await turn(400)).toBe(400)
  let sent = 0
  for (let count = 0; count < 8; count++) sent += await turn(0)
  expect(sent).toBe(2600)
  expect(await turn(100)).toBe(100)
})

test('a held refusal arrives, one whose client left does no harm, and none is held over HTTP/2', async () => {
  const held = []
  vi.spyOn(RefusalPacer.prototype, 'mustHold').mockReturnValue(true)
  vi.spyOn(RefusalPacer.prototype, 'hold').mockImplementation((send) => held.push(send))
  onTestFinished(() => vi.restoreAllMocks())
  const { url, logs } = await gatewayWith('upstream: http://127.0.0.1:1\ntiers: { anonymous: { rate: deny } }')
  const [staying, leaving, http2] = [new Client(url), new Client(url), new H2CClient(url)]
  onTestFinished(() => Promise.all([staying.destroy(), http2.destroy()]))
  const call = { method: 'GET', path: '/' }
  const answer = staying.request(call)
  const left = leaving.request(call).catch(() => 'left')
  await vi.waitFor(() => expect(held).toHaveLength(2))
  await leaving.destroy()
  expect(await left).toBe('left')
  expect((await http2.request(call)).statusCode).toBe(403)
  for (const send of held) send()
  expect((await answer).statusCode).toBe(403)
  expect(logs.filter(({ level }) => level === 'error')).toEqual([])
})

test('a flood on many connections is answered in full, round after round', async () => {
  const { url } = await gatewayWith('upstream: http://127.0.0.1:1\ntiers: { anonymous: { rate: deny } }')
  const pool = new Pool(url, { connections: 300 })
  onTestFinished(() => pool.destroy())
  const call = async () => {
    const { statusCode, body } = await pool.request({ method: 'GET', path: '/' })
    await body.dump()
    return statusCode
  }
  for (let round = 0; round < 4; round++) {
    expect(new Set(await Promise.all(Array.from({ length: 300 }, call)))).toEqual(new Set([403]))
  }
})

test('connections that wait in the kernel are accepted before any request is worked on', async () => {
  const policy = parsePolicy('upstream: http://127.0.0.1:1', 'policy.yaml', {})
  let accepted = 0
  const acceptedByRequest = []
  const listener = new Listener(policy, () => acceptedByRequest.push(accepted), vi.fn())
  listener.server.on('connection', () => accepted++)
  await once(listener.server.listen(0, '127.0.0.1'), 'listening')
  const sockets = Array.from({ length: 30 }, () => connect(listener.server.address().port, '127.0.0.1'))
  onTestFinished(async () => {
    for (const socket of sockets) socket.destroy()
    await listener.close(Promise.resolve())
  })
  for (const socket of sockets) socket.write('GET / HTTP/1.1\r\nHost: service\r\n\r\n')
  await vi.waitFor(() => expect(acceptedByRequest).toHaveLength(30))
  expect(acceptedByRequest[0]).toBe(30)
})

test('new request ids are distinct UUIDs', () => {
  const ids = new Set(Array.from({ length: 1000 }, () => requestId(undefined)))
  expect(ids.size).toBe(1000)
  for (const id of ids) expect(id).toMatch(/^[\da-f]{8}-[\da-f]{4}-4[\da-f]{3}-[89ab][\da-f]{3}-[\da-f]{12}$/)
})
