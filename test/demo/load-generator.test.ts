import { once } from 'node:events'
import { createServer } from 'node:http'
import { expect, onTestFinished, test, vi } from 'vitest'
import { LoadGenerator } from '../../src/cli/demo/load-generator.ts'
import { parsePolicy } from '../../src/policy/load.ts'

const SHOP = 'http://shop.invalid'
const policyFor = (upstream) => parsePolicy(`upstream: ${upstream}`, 'policy.yaml', {})

test('the generator sends nothing while the policy names another service, starts calmly, and stops by itself', async () => {
  let received = 0
  const gateway = createServer((_request, response) => response.end(String(received++))).listen(0, '127.0.0.1')
  await once(gateway, 'listening')
  const generator = new LoadGenerator()
  generator.aimAt(`http://127.0.0.1:${gateway.address().port}`)
  onTestFinished(() => generator.close().then(() => gateway.close()))

  vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout', 'performance'] })
  generator.admitTo(policyFor('http://real.invalid'), SHOP)
  generator.setRate(100)
  vi.advanceTimersByTime(16 * 60_000)
  expect(generator.rps).toBe(0)

  generator.setRate(280, 120)
  vi.advanceTimersByTime(1890)
  generator.admitTo(policyFor(SHOP), SHOP)
  generator.setRate(385, 120)
  vi.advanceTimersByTime(120)
  generator.setRate(0)
  vi.useRealTimers()
  // 100 ms at the calm 140 a second, and 20 ms at 505.
  await expect.poll(() => received, { timeout: 30_000 }).toBe(24)
})
