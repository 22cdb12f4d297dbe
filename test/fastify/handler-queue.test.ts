import { EventEmitter } from 'node:events'
import { setImmediate as nextTurn } from 'node:timers/promises'
import { expect, onTestFinished, test, vi } from 'vitest'
import { HandlerQueue } from '../../src/fastify/handler-queue.ts'

/** Queues handlers that each take `workMs`, in a promise, and returns how many had started after each turn. */
async function startedByTurn(count, workMs, turns, connections = 0) {
  let nowMs = 0
  const clock = vi.spyOn(performance, 'now').mockImplementation(() => nowMs)
  onTestFinished(() => clock.mockRestore())
  const server = new EventEmitter()
  const queue = new HandlerQueue(server)
  const started = []
  for (let index = 0; index < count; index++) {
    queue.add(async () => {
      await started.push(index)
      nowMs += workMs
    })
  }
  const counts = []
  for (let turn = 0; turn < turns; turn++) {
    if (turn < connections) server.emit('connection')
    await nextTurn()
    counts.push(started.length)
  }
  expect(started).toEqual([...started.keys()])
  return counts
}

test('a turn starts one slow handler, or many quick ones, in order', async () => {
  expect(await startedByTurn(3, 5, 3)).toEqual([1, 2, 3])
  expect(await startedByTurn(40, 0.01, 1)).toEqual([40])
})

test('waiting connections are accepted first, but cannot keep handlers from running', async () => {
  expect(await startedByTurn(2, 5, 5, 3)).toEqual([0, 0, 0, 1, 2])
  expect((await startedByTurn(2, 5, 40, 40)).at(-1)).toBe(2)
})
