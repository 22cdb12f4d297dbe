import {
  existsSync,
  lstatSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  rmSync,
  statSync,
  symlinkSync,
  utimesSync,
  writeFileSync,
} from 'node:fs'
import { homedir, hostname } from 'node:os'
import { join } from 'node:path'
import { expect, onTestFinished, test } from 'vitest'
import { Ledger } from '../../src/quota/ledger.ts'
import { MemoryStore } from '../../src/quota/memory-store.ts'
import { defaultPlace, namedPlace, stateDirectory } from '../../src/quota/state/place.ts'
import { StateFile } from '../../src/quota/state/state-file.ts'
import { VirtualClock } from '../../src/virtual-clock.ts'
import { folderWith } from '../support/gateway.ts'
import { ALGORITHMS, charge, DAY, HOUR, MINUTE, MONTH, recordingLog, rule, sharedCharge } from '../support/quota.ts'

const START = Date.UTC(2100, 0, 1)
const ten = rule(10, MONTH)
const newPath = () => join(folderWith({}), 'quotas.state')
const namesBeside = (path) => readdirSync(join(path, '..')).sort()

/** A gateway's memory store with its state file. It saves only when told to. */
async function start(place, atMs = START) {
  const [clock, log, ledger] = [new VirtualClock(atMs), recordingLog(), new Ledger()]
  const file = new StateFile(typeof place === 'string' ? namedPlace(place) : place, ledger, { clock, log })
  await file.open()
  const store = new MemoryStore(clock, ledger)
  return {
    file,
    store,
    logs: log.lines,
    spend: (cost, owner = 'ann', limit = ten) => store.charge([charge(limit, cost, owner)]),
    left: (owner = 'ann', limit = ten) => store.charge([charge(limit, 0, owner)]).balances[0].remaining,
  }
}

/** A file as a crash leaves it, in which `ann` has used 4 in the snapshot, and `bob` 3 in the line after it. */
async function written() {
  const path = newPath()
  const { file, spend } = await start(path)
  spend(4)
  await file.save()
  spend(3, 'bob')
  await file.save()
  const text = readFileSync(path)
  await file.close()
  writeFileSync(path, text)
  return path
}

test('every kind of long quota outlasts a restart, and the file holds no id or subject', async () => {
  const path = newPath()
  const charges = (cost) => [
    ...ALGORITHMS.map((algorithm) =>
      charge(rule(10, DAY, { name: algorithm, algorithm, maxDelayMs: DAY }), cost, 'secret-id'),
    ),
    charge(ten, cost, 'secret-id', 'secret-token'),
    sharedCharge(ten, 'secret-key', cost),
    charge(rule(1, MINUTE, { name: 'deep', burst: 100 }), cost),
    charge(rule(10, 59 * MINUTE, { name: 'short' }), cost),
  ]
  const first = await start(path)
  first.store.charge(charges(4))
  await first.file.close()
  const second = await start(path)
  expect(second.store.charge(charges(0)).balances.map(({ remaining }) => remaining)).toEqual([6, 7, 6, 6, 6, 6, 96, 10])
  expect(readFileSync(path, 'utf8')).not.toContain('secret')
  expect(statSync(path).mode & 0o777).toBe(0o600)
  expect([...first.logs, ...second.logs]).toEqual([])
})

test('refunds, resets and a former rule outlast a restart, and the time in between earns', async () => {
  const path = newPath()
  const { file, spend, store } = await start(path)
  const grant = spend(4, 'refunded')
  spend(4, 'reset')
  spend(9, 'mistyped')
  spend(24, 'daily', rule(24, DAY))
  await file.save()
  await store.reset('reset')
  await file.save()
  grant.refund()
  spend(0, 'mistyped', rule(10, MINUTE))
  await file.close()
  const { left } = await start(path, START + 5 * HOUR)
  expect([left('refunded'), left('reset'), left('mistyped'), left('daily', rule(24, DAY))]).toEqual([10, 10, 1, 5])
})

// Users' balances are stored like this. Every later release must read these lines, so never edit them.
const VERSION_1 = `spillway-state 1
155944e6 {"rules":[["limit",5,100000000,2592000000,100000000,2]],"counters":[["5e2ce96f2b48703a70d68518",1355101575947677,[0,2500000,4105123200000,4102444800000]]]}
end of snapshot
b4b830fa {"rules":[["limit",1,20000000,86400000,20000000,0],["limit",1,10000000,2592000000,10000000,0]],"counters":[["cec78459472eed8b9f4625f1",0,[0,8000000,4102444800000,4102444800000],[1,8000000,4102444800000,4102444800000],4104259200001]]}
`

test('version 1 is written as it always was, and read whole', async () => {
  const path = newPath()
  const monthly = rule(100, MONTH, { algorithm: 'fixed-window', concurrent: 2 })
  const first = await start(path)
  first.store.charge([charge(monthly, 2.5, 'apiKey:acme', 'général')])
  await first.file.save()
  first.spend(7)
  first.spend(1, 'ann', rule(20, DAY))
  await first.file.save()
  expect(readFileSync(path, 'utf8')).toBe(VERSION_1)
  await first.file.close()
  expect(readFileSync(path, 'utf8')).toMatch(/end of snapshot\n$/)

  // As an editor on Windows would save it.
  for (const text of [VERSION_1, `\ufeff${VERSION_1.replaceAll('\n', '\r\n')}\r\n`]) {
    writeFileSync(path, text)
    const { store, left, file, logs } = await start(path)
    expect(await store.inspect('apiKey:acme')).toMatchObject([{ remaining: 97, fullInMs: 31 * DAY }])
    expect([left('ann', rule(20, DAY)), left(), logs]).toEqual([12, 2, []])
    await file.close()
  }
})

test('a save writes only what changed, until a snapshot is the smaller', async () => {
  const path = newPath()
  const { file, spend } = await start(path)
  const spendAll = () => {
    for (let id = 0; id < 10_000; id++) spend(1, `caller ${id}`)
  }
  spendAll()
  await file.save()
  const { size } = statSync(path)
  spend(1)
  await file.save()
  expect(statSync(path).size - size).toBeLessThan(200)
  for (let round = 0; round < 7; round++) {
    spendAll()
    await file.save()
  }
  expect(statSync(path).size).toBeLessThan(5 * size)
  await file.close()
  const { left } = await start(path)
  expect([left('caller 0'), left('caller 9999'), left()]).toEqual([2, 2, 9])
})

test('charges go on during a snapshot, which misses none of them while the table grows', async () => {
  const path = newPath()
  const { file, spend } = await start(path)
  let callers = 0
  while (callers < 5000) spend(1, `caller ${callers++}`)
  let saved = false
  file.save().then(() => {
    saved = true
  })
  for (; !saved && callers < 20_000; await new Promise(setImmediate)) {
    for (let each = 0; each < 20; each++) spend(1, `caller ${callers++}`)
  }
  await file.close()
  const { left } = await start(path)
  expect(Array.from({ length: callers }, (_, id) => left(`caller ${id}`)).filter((each) => each !== 9)).toEqual([])
})

test('a snapshot that a crash left unfinished is no damage', async () => {
  const path = await written()
  writeFileSync(`${path}.new`, 'spillway-state 1\n')
  const { left, logs, file } = await start(path)
  await file.close()
  expect([left(), left('bob'), logs, namesBeside(path)]).toEqual([6, 7, [], ['quotas.state']])
})

test.each([
  ['line 2 fails', (text) => text.replace('4000000', '1000000'), [10, 7]],
  ['cut short', (text) => text.slice(0, text.indexOf('end')), [6, 10]],
  ['line 4 fails', (text) => text.slice(0, -9), [6, 10]],
  ['is cut short', () => '', [10, 10]],
  ['another version', (text) => text.replace('state 1', 'state 2'), [10, 10]],
  ['not a state file', () => '\0\u00ff\n{}', [10, 10]],
])('a damaged file is reported as "%s" and set aside, and its sound lines count', async (cause, damage, remaining) => {
  const path = await written()
  const damaged = damage(readFileSync(path, 'utf8'))
  writeFileSync(path, damaged)
  const { logs, file } = await start(path)
  expect(logs).toMatchObject([{ level: 'error', path, cause: expect.stringContaining(cause) }])
  expect(readFileSync(logs[0].keptAs, 'utf8')).toBe(damaged)
  await file.close()
  const next = await start(path)
  expect([next.left(), next.left('bob'), ...next.logs]).toEqual(remaining)
})

test('a crash straight after a damaged file was set aside loses nothing more', async () => {
  const path = await written()
  writeFileSync(path, readFileSync(path, 'utf8').slice(0, -9))
  await start(path)
  expect((await start(path)).left()).toBe(6)
})

test('a place that cannot be written is one warning, and is used once it can be', async () => {
  const folder = join(folderWith({ state: 'a file in the way' }), 'state')
  const { file, spend, logs } = await start(join(folder, 'quotas.state'))
  spend(4)
  await file.save()
  expect(logs.map(({ level }) => level)).toEqual(['warn'])
  rmSync(folder)
  await file.close()
  expect(logs.map(({ level }) => level)).toEqual(['warn', 'info'])
  expect((await start(join(folder, 'quotas.state'))).left()).toBe(6)
})

test('a file that cannot be locked is still read', async () => {
  const path = await written()
  mkdirSync(`${path}.lock`)
  const { left, logs } = await start(path)
  expect([left(), logs.map(({ level }) => level)]).toEqual([6, ['warn']])
})

test('a link is followed, and a folder is left alone', async () => {
  const folder = folderWith({ real: 'spillway-state 1\nend of snapshot\n' })
  symlinkSync('real', join(folder, 'link'))
  const first = await start(join(folder, 'link'))
  first.spend(4)
  await first.file.close()
  expect([lstatSync(join(folder, 'link')).isSymbolicLink(), first.logs]).toEqual([true, []])
  expect((await start(join(folder, 'real'))).left()).toBe(6)
  expect((await start(folder)).logs).toMatchObject([{ level: 'warn', cause: 'it is not a regular file' }])
})

test('a second gateway reads a file that is in use, never writes it, and takes it over with both counts', async () => {
  const path = await written()
  const [old, next] = [await start(path), await start(path)]
  expect(next.logs).toMatchObject([{ level: 'warn', cause: 'another gateway is using it' }])
  next.spend(1)
  const before = readFileSync(path, 'utf8')
  await next.file.save()
  expect(readFileSync(path, 'utf8')).toBe(before)
  old.spend(2, 'bob')
  await old.file.close()
  await next.file.close()
  const { left } = await start(path)
  expect([left(), left('bob')]).toEqual([5, 5])
})

test.each([
  ['a restarted container', hostname(), 0, []],
  ['another host', 'elsewhere', 0, ['warn']],
  ['another host that has stopped renewing it', 'elsewhere', 11, []],
])('the lock of %s', async (_, host, ageSeconds, levels) => {
  const path = await written()
  writeFileSync(`${path}.lock`, JSON.stringify([host, process.pid, 'token']))
  utimesSync(`${path}.lock`, Date.now() / 1000 - ageSeconds, Date.now() / 1000 - ageSeconds)
  const { left, logs } = await start(path)
  expect([left(), logs.map(({ level }) => level)]).toEqual([6, levels])
})

test('a gateway whose lock was taken stops writing', async () => {
  const path = await written()
  const { file, spend, logs } = await start(path)
  writeFileSync(`${path}.lock`, JSON.stringify([hostname(), process.pid, 'a twin container']))
  const before = readFileSync(path, 'utf8')
  spend(1)
  await file.close()
  expect([readFileSync(path, 'utf8'), existsSync(`${path}.lock`), logs.length]).toEqual([before, true, 1])
})

test('by default each policy and address has its own file, and a new port inherits an unused one', async () => {
  const folder = folderWith({})
  const at = (policy, port) => start(defaultPlace(() => folder, policy, { host: '::1', port }))
  const places = [
    ['a.yaml', 8080],
    ['a.yaml', 8081],
    ['b.yaml', 8080],
    ['c.yaml', 0],
    ['c.yaml', 0],
  ]
  const gateways = []
  for (const place of places) gateways.push(await at(...place))
  for (const [index, { spend, file }] of gateways.entries()) {
    spend(index + 1)
    await file.close()
  }
  const found = []
  for (const place of [['b.yaml', 9090], ...places]) {
    const { left, logs, file } = await at(...place)
    onTestFinished(() => file.close())
    found.push(left(), ...logs)
  }
  expect(found).toEqual([7, 9, 8, 7, 6, 5])
})

test('a gateway that moves from port to port and back refills nothing, and old copies are removed', async () => {
  const folder = folderWith({})
  const found = []
  const runOn = async (port) => {
    const { spend, left, file, logs } = await start(defaultPlace(() => folder, 'a.yaml', { host: '::1', port }))
    spend(1)
    found.push(left(), ...logs)
    await file.close()
  }
  for (const port of [1, 2, 3, 1, 1, 3, 2]) await runOn(port)
  for (const name of readdirSync(folder)) utimesSync(join(folder, name), 0, name.endsWith('2.state') ? 1 : 0)
  await runOn(4)
  expect(found).toEqual([9, 8, 7, 6, 5, 4, 3, 2])
  expect(readdirSync(folder).map((name) => name.split('-').at(-1))).toEqual(['2.state', '2.state.heir', '4.state'])
})

test('the directory follows XDG_STATE_HOME, unless that is empty or relative', () => {
  const usual = join(homedir(), '.local/state/spillway')
  const found = ['/var/lib', undefined, '', 'state'].map((XDG_STATE_HOME) => stateDirectory({ XDG_STATE_HOME }))
  expect(found).toEqual(['/var/lib/spillway', usual, usual, usual])
})
