import { get } from 'node:http'
import { expect, onTestFinished, test, vi } from 'vitest'
import { startShop } from '../../src/cli/demo/shop.ts'
import { WorkerPool } from '../../src/cli/demo/worker-pool.ts'
import { VirtualClock } from '../../src/virtual-clock.ts'

function backlog(pool, jobs) {
  const done = []
  for (let job = 0; job < jobs; job++) pool.submit(() => done.push(job))
  return done
}

test('the pool finishes jobs in order at its stated capacity, which follows its size', () => {
  const clock = new VirtualClock()
  const pool = new WorkerPool(10, 50, clock)
  const done = backlog(pool, 1000)
  clock.advance(1000)
  expect(done).toEqual([...Array(200).keys()])
  pool.resize(5)
  clock.advance(1050)
  expect(done).toHaveLength(200 + 10 + 100)
  pool.resize(20)
  clock.advance(1000)
  expect(done).toHaveLength(310 + 400)
})

test('late timers do not lower the capacity', () => {
  const clock = new VirtualClock()
  const late = { nowMs: () => clock.nowMs(), after: (delayMs, run) => clock.after(delayMs + 3, run) }
  const done = backlog(new WorkerPool(10, 50, late), 5000)
  clock.advance(10_003)
  expect(done).toHaveLength(2000)
})

test('the shop still works on a request whose client has left', async () => {
  const shop = await startShop({ workers: 0, serviceMs: 1 })
  onTestFinished(() => shop.close())
  const finished = []
  const submit = shop.pool.submit.bind(shop.pool)
  const submitted = vi.spyOn(shop.pool, 'submit').mockImplementation((answer) => {
    const job = submitted.mock.calls.length
    submit(() => finished.push(job) && answer())
  })
  const leaver = get(`${shop.url}/first`).on('error', () => {})
  await expect.poll(() => submitted.mock.calls.length, { timeout: 30_000 }).toBe(1)
  leaver.destroy()
  expect((await fetch(`${shop.url}/healthz`)).status).toBe(200)

  shop.pool.resize(1)
  const response = await fetch(`${shop.url}/second`, { headers: { 'x-priority': 'bulk' } })
  expect(await response.json()).toMatchObject({ served: 'GET /second', priority: 'bulk' })
  expect(finished).toEqual([1, 2])
})

test('searches do not wait for the other workers, and a broken replica still passes its health check', async () => {
  const shop = await startShop({ workers: 0, serviceMs: 1 })
  onTestFinished(() => shop.close())
  shop.isSecondBroken = true
  const urls = [`${shop.url}/search?q=1`, `${shop.secondUrl}/search`, `${shop.secondUrl}/healthz`]
  expect(await Promise.all(urls.map(async (url) => (await fetch(url)).status))).toEqual([200, 500, 200])
})
