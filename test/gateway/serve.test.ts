import { writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { folderWith } from '../support/gateway.ts'
import { eventually, holdingUpstream, rawClient, send, upstreamWith } from '../support/gateway-http.ts'
import { spawnCli, spawnGateway } from '../support/gateway-process.ts'

const policyFile = (text) => join(folderWith({ 'policy.yaml': text }), 'policy.yaml')

test('SIGTERM fails readiness first, lets a slow call finish, ignores idle sockets and exits 0', async () => {
  const upstream = await holdingUpstream()
  const gateway = await spawnGateway(`upstream: ${upstream.url}\nserver: { drainTimeout: 10min }`)
  const idle = [await rawClient(gateway.url), await rawClient(gateway.url, 'GET / HTTP/1.1\r\nHost: a\r\n\r\n')]
  const slow = send(gateway.url, '/hold')
  await upstream.holding(1)
  expect((await send(gateway.adminUrl, '/readyz')).status).toBe(200)

  gateway.child.kill('SIGTERM')
  await Promise.all(idle.map((client) => client.ended))
  expect((await send(gateway.adminUrl, '/readyz')).status).toBe(503)
  await expect(send(gateway.url)).rejects.toThrow('ECONNREFUSED')
  upstream.held[0].end('done')
  expect(await slow).toMatchObject({ status: 200, text: 'done', headers: { connection: 'close' } })
  expect(await gateway.finished).toMatchObject({ status: 0, stderr: '' })
})

test('SIGHUP reloads, and a second SIGINT ends the drain', async () => {
  const upstream = await holdingUpstream()
  const gateway = await spawnGateway(
    `upstream: { url: "${upstream.url}", timeout: 10min }\nserver: { drainTimeout: 10min }`,
  )
  const logged = (msg) => eventually(gateway.logs).toContainEqual(expect.objectContaining({ level: 'info', msg }))
  gateway.child.kill('SIGHUP')
  await logged('policy reloaded')
  send(gateway.url, '/hold').catch(() => {})
  await upstream.holding(1)
  gateway.child.kill('SIGINT')
  await logged('shutting down')
  gateway.child.kill('SIGINT')
  expect(await gateway.exited).toBe(0)
})

test.each([
  ['closed', (stdout) => stdout.destroy()],
  ['never read', (stdout) => stdout.pause()],
])('with standard output %s, it serves on and exits 0', async (_, block) => {
  const upstream = await upstreamWith()
  const gateway = await spawnGateway(`upstream: ${upstream.url}`)
  block(gateway.child.stdout)
  // A failed reload logs every error, and these are far more than a pipe holds.
  writeFileSync(gateway.policyPath, Array.from({ length: 5000 }, (_, n) => `unknown${n}: 1`).join('\n'))
  await eventually(async () => (await send(gateway.adminUrl, '/metrics')).text).toMatch(/last_reload_successful 0/)
  expect((await send(gateway.url)).status).toBe(200)
  gateway.child.kill('SIGTERM')
  expect(await gateway.exited).toBe(0)
})

test('a bad policy exits 1 with its place', async () => {
  const { status, stderr } = await spawnCli(['serve', policyFile('upstraem: http://127.0.0.1:1')]).finished
  expect([status, stderr]).toEqual([1, expect.stringMatching(/policy\.yaml:1:1: .*upstraem/)])
})

test.each(['--listen', '--admin'])('a port in use for %s exits 1 and says so', async (option) => {
  const { url, port } = await upstreamWith()
  const free = ['--listen', '127.0.0.1:0', '--admin', '127.0.0.1:0']
  const { finished } = spawnCli(['serve', policyFile(`upstream: ${url}`), ...free, option, `127.0.0.1:${port}`])
  const stderr = `Cannot listen on 127.0.0.1:${port}: the port is in use. Choose another address with ${option}.\n`
  expect(await finished).toMatchObject({ status: 1, stderr })
})

test.each([
  [['serve', 'policy.yaml', '--listen', '8080'], /HOST:PORT/],
  [['serve', 'policy.yaml', '--admin', 'localhost:70000'], /up to 65535/],
  [['serve'], /missing required argument/],
])('%j is bad usage', async (args, message) => {
  expect(await spawnCli(args).finished).toMatchObject({ status: 2, stderr: expect.stringMatching(message) })
})
