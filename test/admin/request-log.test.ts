import { expect, test } from 'vitest'
import { overQuota, shed, startAdmin } from './rig.ts'

test('a refusal is logged with who, what and why, and without its path or query', async () => {
  const { observer, request, lines } = await startAdmin()
  observer.refused(request('GET /reports/secret-path?key=secret-query', 'ann'), overQuota('free'), 'request-1')
  expect(lines).toEqual([
    {
      level: 'info',
      message: 'request refused',
      requestId: 'request-1',
      caller: 'user:ann',
      tier: 'free',
      address: '127.0.0.1',
      endpoint: '/reports/**',
      priority: 'bulk',
      upstream: 'default',
      reason: 'quota',
      limits: ['free'],
      retryAfterSeconds: 7,
      shadow: false,
    },
  ])
})

test('a flood logs a few lines a window, and accounts for the rest', async () => {
  const { refuse, clock, lines } = await startAdmin()
  for (let second = 0; second < 30; second++) {
    refuse('ann', 1000)
    clock.advance(1000)
  }
  expect(lines.filter((line) => line.message === 'request refused')).toHaveLength(30)
  expect(lines.filter((line) => line.message !== 'request refused')).toEqual(
    Array(3).fill({ level: 'info', message: 'log lines omitted', kind: 'quota', omitted: 9990 }),
  )
})

test('a flood of one kind hides no other, and closing reports what was left out', async () => {
  const { refuse, observer, request, lines, close } = await startAdmin()
  refuse('ann', 100)
  lines.length = 0
  refuse('ann', 1, shed())
  observer.ended(request('POST /checkout'), 'timeout', 504, 30_000)
  observer.ended(request('POST /checkout'), 'answered', 200, 3)
  await close()
  expect(lines).toMatchObject([
    { message: 'request refused', reason: 'upstream' },
    { message: 'upstream failed', failure: 'timeout', status: 504, endpoint: 'POST /checkout' },
    { message: 'log lines omitted', kind: 'quota', omitted: 90 },
  ])
})
