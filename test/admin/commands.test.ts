import { execFile } from 'node:child_process'
import { once } from 'node:events'
import { createServer } from 'node:http'
import { expect, onTestFinished, test } from 'vitest'
import { shed, startAdmin, TOKEN } from './rig.ts'

function spillway(adminUrl, args, token = TOKEN) {
  const env = { ...process.env, SPILLWAY_ADMIN_TOKEN: token }
  return new Promise((resolve) => {
    execFile(process.execPath, ['dist/cli.js', ...args, '--admin', adminUrl], { env }, (error, stdout, stderr) =>
      resolve({ code: error?.code ?? 0, stdout, stderr }),
    )
  })
}

test('an operator sees why a caller was refused, and resets it', async () => {
  const { url, refuse, state, request } = await startAdmin()
  state.quotas.charge(request('GET /search', 'ann').charges)
  refuse('ann', 3)
  refuse('ann', 1, shed())

  const { stdout } = await spillway(new URL(url).host, ['caller', 'ann'])
  expect(stdout).toMatch(/^user:ann \(tier free\)$/m)
  expect(stdout).toMatch(/^free +80 +100 +12 min/m)
  expect(stdout).toMatch(/^12:00:00Z +3 +over quota: free +GET \/search +interactive +7 +id-2$/m)
  expect(stdout).toMatch(/ 1 +shed: upstream full /)
  expect(stdout).toContain('this gateway only')

  expect((await spillway(`${url}/`, ['reset', 'ann'])).stdout).toContain('Refilled the balances of user:ann.')
  expect(await state.quotas.inspect('user:ann')).toEqual([])
})

test('costs and fleet print their tables', async () => {
  const { url, state } = await startAdmin()
  state.load = { unloadedMs: new Map(Object.entries({ 'POST /checkout': 8, 'GET /search': 99 })) }
  expect((await spillway(url, ['costs'])).stdout).toMatch(/^GET \/search +interactive +99 +20 +12$/m)
  expect((await spillway(url, ['fleet'])).stdout).toMatch(new RegExp(`yes +${state.policy.digest} +ok`))
})

test("a caller's control characters cannot drive the terminal, and --json keeps them exact", async () => {
  const { url, observer, request } = await startAdmin()
  const id = 'user:\u001b[2J\u009b1m\r\n\u202eé'
  const classified = request('GET /', 'ann')
  observer.refused({ ...classified, caller: { ...classified.caller, id } }, shed(), '\u0007')

  const [list, one, json] = await Promise.all(
    [['refused'], ['caller', id], ['refused', '--json']].map((args) => spillway(url, args)),
  )
  for (const { stdout } of [list, one]) expect(stdout).toContain('user:\\u001b[2J\\u009b1m\\u000d\\u000a\\u202eé')
  for (const { stdout } of [list, one, json]) expect(stdout).toMatch(/^[\n -~é]+$/)
  expect(JSON.parse(json.stdout).callers[0].caller).toBe(id)
})

test('each mistake gets a message that names it', async () => {
  const [on, off] = await Promise.all([startAdmin(), startAdmin({ token: undefined })])
  const other = createServer((request, response) =>
    request.url.endsWith('fleet') ? response.end('hello') : response.destroy(),
  ).listen(0, '127.0.0.1')
  onTestFinished(() => other.close())
  await once(other, 'listening')
  const otherUrl = `http://127.0.0.1:${other.address().port}`

  const cases = [
    [spillway(on.url, ['fleet'], ''), 1, 'Set SPILLWAY_ADMIN_TOKEN'],
    [spillway(on.url, ['fleet'], 'wrong'), 1, "is not the gateway's SPILLWAY_ADMIN_TOKEN"],
    [spillway(off.url, ['fleet']), 1, 'The operator API is off'],
    [spillway(otherUrl, ['fleet']), 1, 'is not a Spillway admin port'],
    [spillway(otherUrl, ['costs']), 1, `No answer from ${otherUrl}`],
    [spillway(on.url, ['refused', '--top', '0']), 2, 'from 1 to 100'],
  ]
  for (const [run, code, message] of cases) {
    expect(await run).toEqual({ code, stdout: '', stderr: expect.stringContaining(message) })
  }
})
