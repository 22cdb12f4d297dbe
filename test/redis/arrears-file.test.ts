import { readdirSync, readFileSync, rmSync, utimesSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { QuotaState } from '../../src/app/quota-state.ts'
import { Ledger } from '../../src/quota/ledger.ts'
import { defaultPlace } from '../../src/quota/state/place.ts'
import { Arrears } from '../../src/redis/quota/arrears.ts'
import { ArrearsFile } from '../../src/redis/quota/arrears-file.ts'
import { RedisStore } from '../../src/redis/quota/quota-store.ts'
import { VirtualClock } from '../../src/virtual-clock.ts'
import { policyOf } from '../policy/harness.ts'
import { folderWith } from '../support/gateway.ts'
import { charge, countGranted, DAY, MONTH, recordingLog, rule } from '../support/quota.ts'
import { FUTURE, virtualTimeLinks } from '../support/redis-stores.ts'

const links = await virtualTimeLinks()
const hundred = charge(rule(100, MONTH, { algorithm: 'fixed-window' }))

/** Gateways on one machine, whose timers never run. */
function openFleet(folder = folderWith({})) {
  const time = new VirtualClock(FUTURE)
  const clock = { nowMs: () => time.nowMs(), unixMs: () => time.unixMs(), after: () => ({ cancel() {} }) }
  const [link, log] = [links.link(clock), recordingLog()]
  const tools = { clock, log }
  const placeAt = (port) => defaultPlace(() => folder, 'a.yaml', { host: '::1', port })
  return {
    link,
    time,
    tools,
    placeAt,
    logs: log.lines,
    files: () =>
      readdirSync(folder)
        .sort()
        .map((name) => join(folder, name)),
    async start(port = 8080) {
      const [ledger, arrears] = [new Ledger(), new Arrears()]
      const store = new RedisStore(link, tools, ledger, arrears)
      const file = new ArrearsFile(placeAt(port), ledger, arrears, tools)
      await file.open()
      return {
        store,
        file,
        spend: (calls) => countGranted(store, [hundred], calls),
        stop: () => store.close().then(() => file.close()),
      }
    },
    cutOff() {
      time.advance(1000)
      link.available = false
      link.stats.outages++
    },
    left: async () => (await new RedisStore(link, tools).charge([{ ...hundred, cost: 0 }])).balances[0].remaining,
  }
}

test.each(['whole', 'empty'])(
  'charges outlast restarts in an outage, and Redis, back %s, gets them once',
  async (how) => {
    const { start, cutOff, link, left, files, logs } = openFleet()
    const first = await start()
    await first.spend(10)
    await first.file.save()
    expect(files()).toEqual([])
    cutOff()
    await first.spend(20)
    await first.stop()
    const second = await start(9090)
    expect(second.store.charge([hundred]).balances[0].remaining).toBe(69)
    await second.stop()
    if (how === 'empty') await links.client.flushall()
    link.available = true
    for (const gateway of [await start(), await start(9090)]) await gateway.stop()
    expect([await left(), files(), logs]).toEqual([69, [], []])
  },
)

test("a running gateway leaves another's file alone, and adds it to its own once that one has stopped", async () => {
  const { start, cutOff, link, time, left } = openFleet()
  const old = await start()
  await old.spend(10)
  cutOff()
  await old.spend(20)
  await old.file.save()
  const next = await start()
  await next.spend(5)
  await old.spend(1)
  await old.stop()
  time.advance(5000)
  await next.file.save()
  link.available = true
  await next.stop()
  expect(await left()).toBe(64)
})

test('after a crash the last save counts, without what was paid or has come back', async () => {
  const { start, cutOff, link, time, left, files, logs } = openFleet()
  const { store, spend, file } = await start()
  cutOff()
  const [paid, daily] = [
    { ...hundred, owner: 'paid' },
    charge(rule(10, DAY, { algorithm: 'fixed-window' }), 4, 'daily'),
  ]
  store.charge([paid, daily])
  await spend(20)
  await file.save()
  link.available = true
  await store.charge([paid])
  await file.save()
  const [path, lock] = files()
  writeFileSync(path, `${readFileSync(path)}0123`)
  utimesSync(lock, 0, 0)
  time.advance(DAY)
  const next = await start()
  expect([await next.store.inspect('paid'), await next.store.inspect('daily')]).toMatchObject([[{ remaining: 98 }], []])
  expect([await left(), logs.map(({ level }) => level)]).toEqual([80, ['error']])
})

test('a gateway that was taken for dead does not charge again', async () => {
  const { start, cutOff, link, left, files } = openFleet()
  const frozen = await start()
  cutOff()
  await frozen.spend(20)
  await frozen.file.save()
  utimesSync(files()[1], 0, 0)
  const next = await start()
  await frozen.file.save()
  link.available = true
  await next.stop()
  await frozen.stop()
  expect(await left()).toBe(80)
})

test('a place that cannot be written is one warning, and only in an outage', async () => {
  const folder = join(folderWith({ state: 'a file in the way' }), 'state')
  const { start, cutOff, logs, files } = openFleet(folder)
  const { spend, file, stop } = await start()
  expect(logs).toEqual([])
  cutOff()
  await spend(1)
  await file.save()
  await file.save()
  rmSync(folder)
  await stop()
  expect([logs.map(({ level }) => level), files().length]).toEqual([['warn'], 1])
})

test('a gateway with Redis leaves a file when it stops, and none when a reload only moves its state', async () => {
  const { link, cutOff, tools, placeAt, files } = openFleet()
  const policy = (more = '') => policyOf(`redis: redis://127.0.0.1\nlimits: { limit: { rate: 100/month } }\n${more}`)
  const first = new QuotaState(placeAt(1), tools)
  await first.follow(policy())
  cutOff()
  new RedisStore(link, tools, first.ledger, first.arrears).charge([hundred])
  await first.close()
  expect(files()).toHaveLength(1)
  const second = new QuotaState(placeAt(1), tools)
  await second.follow(policy())
  await second.follow(policy(`stateFile: ${join(folderWith({}), 'moved.state')}`))
  expect([second.arrears.size, files()]).toEqual([1, []])
})
