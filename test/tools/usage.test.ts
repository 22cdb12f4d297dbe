import { gzipSync } from 'node:zlib'
import { parse } from 'csv-parse/sync'
import { expect, test } from 'vitest'
import { sumUsage } from '../../src/cli/tools/usage.ts'
import { DROPPED_MESSAGE } from '../../src/telemetry/logs/log-output.ts'
import { spawnCli } from '../support/gateway-process.ts'
import { commonLine, fileWith } from './support.ts'

const TIME = '2025-03-04T10:00:00.000Z'
const line = (fields = {}) =>
  JSON.stringify({ time: TIME, caller: 'jwt:ann', org: null, outcome: 'served', cost: 1, msg: 'request', ...fields })
const DROPPED = JSON.stringify({ lines: 9, requests: 7, msg: DROPPED_MESSAGE })

test('it sums several logs, and says what they lack', async () => {
  const first = fileWith(
    [line({ cost: 0.1 }), '{"msg":"listening"}', DROPPED, line().slice(0, 40), line({ msg: 'renamed' })].join('\r\n'),
  )
  const later = [line({ cost: 0.2, costs: { tokens: 40 } }), line({ caller: 'jwt:bob', outcome: 'shed', cost: 0 })]
  const second = fileWith(gzipSync(later.map((text) => `gateway-1  | ${text}\n`).join('')))
  expect(await sumUsage([first, second], { by: 'caller' })).toEqual({
    from: TIME,
    to: TIME,
    requests: 3,
    dropped: 7,
    unreadable: 2,
    firstUnreadable: `${first}:4`,
    accounts: [
      { id: 'jwt:ann', requests: 2, refused: 0, cost: 0.3 },
      { id: 'jwt:bob', requests: 1, refused: 1, cost: 0 },
    ],
  })
  const { accounts } = await sumUsage([first, second], { by: 'org', limit: 'tokens' })
  expect(accounts).toEqual([{ id: null, requests: 3, refused: 1, cost: 40 }])
})

test("it refuses a log given twice, another server's log, and a limit that charged nothing", async () => {
  const log = fileWith(line({ costs: { tokens: 1 } }))
  await expect(sumUsage([log, log], { by: 'org' })).rejects.toThrow(/listed twice/)
  await expect(sumUsage([fileWith(commonLine())], { by: 'org' })).rejects.toThrow(/server\.accessLog/)
  await expect(sumUsage([log], { by: 'org', limit: 'token' })).rejects.toThrow(/the limits here are: tokens/)
})

test('ids stay text in a spreadsheet and a terminal, and both formats own up to dropped lines', async () => {
  const orgs = ['=1+1', '@SUM(A1)', '-2', 'a;=1+1', 'a,"b"\n=1', '\x1b[2J']
  const log = fileWith([...orgs.map((org) => line({ org, cost: 1234.25 })), DROPPED].join('\n'))
  const run = (...options) => spawnCli(['usage', log, '--by', 'org', ...options]).finished
  const [csv, text] = await Promise.all([run('--format', 'csv'), run()])
  const cells = ["'=1+1", "'@SUM(A1)", "'-2", 'a;=1+1', 'a,"b"\\u000a=1', '\\u001b[2J']
  expect(parse(csv.stdout)).toEqual([
    ['org', 'requests', 'refused', 'cost'],
    ...cells.map((id) => [id, '1', '0', '1234.25']),
  ])
  expect(csv.stdout).toContain('"a;=1+1"')
  expect(csv.stderr).toMatch(/^Dropped requests: 7\./)
  expect(text.stdout).toMatch(/Dropped requests: 7\..*\\u001b\[2J +1 +0 +1,234\.25/s)
})
