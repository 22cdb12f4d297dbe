import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { mkdtempSync, readdirSync, rmSync } from 'node:fs'
import { createServer } from 'node:http'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { text } from 'node:stream/consumers'
import { describe, expect, onTestFinished, test } from 'vitest'
import { drawChart } from '../../loadtest/charts/chart.ts'
import { bursts } from '../../loadtest/experiments/bursts.ts'
import { streamsOf } from '../../loadtest/game-day/game-day.ts'
import { addHeader, addRoute, parseUrl } from '../../loadtest/game-day/options.ts'
import { duration, someOf, wholeNumber } from '../../loadtest/harness/command.ts'
import { ROOT } from '../../loadtest/harness/processes.ts'
import { autocannonClient, keepAliveClient } from '../../loadtest/load/clients.ts'

function node(args, env = {}) {
  const child = spawn(process.execPath, ['--import', 'tsx', ...args], { cwd: ROOT, env: { ...process.env, ...env } })
  onTestFinished(() => void child.kill())
  return child
}

async function serve(handle) {
  const server = createServer(handle).listen(0, '127.0.0.1')
  onTestFinished(() => server.close().closeAllConnections())
  await once(server, 'listening')
  return `http://127.0.0.1:${server.address().port}`
}

describe('arguments', () => {
  test.each([
    ['--rate 10', 'there is no default target'],
    ['colapse', 'The experiments are collapse'],
    ['herd --url OWN', 'names or --url, not both'],
    ['--url OWN --rate 2001', 'from 1 to 2000'],
  ])('loadtest %s is bad usage, and sends nothing', async (args, message) => {
    let calls = 0
    const own = await serve((_request, response) => response.end(String(++calls)))
    const child = node(['loadtest/main.ts', ...args.replace('OWN', own).split(' ')])
    const [stderr, [status]] = await Promise.all([text(child.stderr), once(child, 'exit')])
    expect({ stderr, status, calls }).toEqual({ stderr: expect.stringContaining(message), status: 2, calls: 0 })
  })

  test('are read as people type them', () => {
    expect(['90', '90s', '2min', '2m'].map(duration(4, 600))).toEqual([90, 90, 120, 120])
    expect(someOf(['a', 'b'])('b, a,b')).toEqual(['b', 'a'])
    expect(addRoute('Critical = post /pay?a=b')).toEqual([{ priority: 'critical', method: 'POST', path: '/pay?a=b' }])
    expect(addHeader('X-Key: a:b ')).toEqual({ 'x-key': 'a:b' })
  })

  test.each([
    [duration(4, 600), '11min', 'from 4 to 600 seconds'],
    [duration(4, 600), 'soon', 'from 4 to 600 seconds'],
    [wholeNumber(1, 10), '1e1', 'whole number'],
    [someOf(['a']), 'a,c', '"c" is not one of a'],
    [parseUrl, 'gateway.invalid:8080', 'http://'],
    [parseUrl, 'http://me:secret@gateway.invalid', '--header'],
    [addRoute, 'urgent=/a', 'not one of critical'],
    [addRoute, 'bulk=http://other.invalid/a', 'CLASS=/path'],
    [addHeader, 'a: b\r\nc: d', 'name: value'],
    [addHeader, 'Content-Length: 5', 'itself'],
  ])('are refused with their cause (%#)', (parse, typed, message) => {
    expect(() => parse(typed)).toThrow(message)
  })

  test("a class's share is split among its paths, under the URL's own", () => {
    const routes = ['bulk=/a', 'bulk=/b', 'critical=/c'].flatMap((typed) => addRoute(typed))
    const streams = streamsOf({ url: new URL('http://gateway.invalid/v1/'), routes })
    const sent = streams.map(({ group, weight, call }) => `${group} ${weight} ${call().path}`)
    expect(sent).toEqual(['bulk 0.15 /v1/a', 'bulk 0.15 /v1/b', 'critical 0.1 /v1/c'])
  })
})

test.each([
  ['autocannon', autocannonClient],
  ['keep-alive', (url, seconds) => keepAliveClient(url, seconds).send],
])('the %s client sends once, and tells a refusal, a cut and silence apart', async (_name, clientOf) => {
  const seen = []
  const url = await serve(({ url: path, socket }, response) => {
    if (path !== '/silent') seen.push(path)
    if (path === '/busy') response.writeHead(503).end()
    if (path === '/cut') socket.destroy()
  })
  const get = (path, seconds) => clientOf(url, seconds)({ method: 'GET', path, headers: {} })
  expect([await get('/busy', 50), await get('/cut', 50), await get('/silent', 1)]).toEqual([503, 'error', 'timeout'])
  expect(seen).toEqual(['/busy', '/cut'])
})

test('an interrupt ends the processes of a run and removes its files', async () => {
  const folder = mkdtempSync(join(tmpdir(), 'spillway-interrupt-'))
  onTestFinished(() => rmSync(folder, { recursive: true }))
  const script = `import { Command } from 'commander'
    import { runCommand } from './loadtest/harness/command.ts'
    import { startGateway } from './loadtest/harness/gateway.ts'
    const start = async () => console.log((await startGateway({ upstream: 'http://service.invalid' })).adminUrl)
    await runCommand(new Command().action(() => start().then(() => new Promise(() => {}))))`
  const child = node(['--input-type=module', '--eval', script], { TMPDIR: folder })
  const health = `${String(await once(child.stdout, 'data')).trim()}/healthz`
  const isUp = () =>
    fetch(health).then(
      ({ ok }) => ok,
      () => false,
    )
  const files = () => readdirSync(folder).filter((name) => name.startsWith('spillway-'))
  expect([await isUp(), files().length]).toEqual([true, 1])

  child.kill('SIGINT')
  expect((await once(child, 'exit'))[0]).toBe(130)
  await expect.poll(isUp, { timeout: 30_000 }).toBe(false)
  expect(files()).toEqual([])
})

test("a fixed window doubles at its boundary, and a chart's text stays text", () => {
  const { table, chart } = bursts.run()
  expect(table).toMatch(/fixed-window +\| +20 \|/)
  expect(drawChart({ ...chart, title: '<b>&' })).toContain('<title>&#60;b&#62;&#38;</title>')
})
