import { Socket } from 'node:net'
import { setImmediate as nextTurn } from 'node:timers/promises'
import { Pool } from 'undici'
import { expect, onTestFinished, test } from 'vitest'
import { requestId } from '../../src/fastify/messages/request-id.ts'
import { RefusalPacer } from '../../src/proxy/listener/refusal-pacer.ts'
import { gatewayWith } from '../support/gateway.ts'

test('past 128 refusals in a turn, connections rest and are read again in order, 128 a turn', async () => {
  const pacer = new RefusalPacer()
  const sockets = Array.from({ length: 350 }, () => new Socket())
  const firstResting = () => sockets.findIndex((socket) => socket.isPaused())
  for (const socket of sockets) pacer.refusedOn(socket)
  expect(firstResting()).toBe(128)
  await nextTurn()
  expect(firstResting()).toBe(256)
  await nextTurn()
  expect(firstResting()).toBe(-1)
  expect(pacer.delayMs).toBe(0)

  pacer.refusedOn(sockets[0])
  expect(firstResting()).toBe(-1)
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

test('new request ids are distinct UUIDs', () => {
  const ids = new Set(Array.from({ length: 1000 }, () => requestId(undefined)))
  expect(ids.size).toBe(1000)
  for (const id of ids) expect(id).toMatch(/^[\da-f]{8}-[\da-f]{4}-4[\da-f]{3}-[89ab][\da-f]{3}-[\da-f]{12}$/)
})
