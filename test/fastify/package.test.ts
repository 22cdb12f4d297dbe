// The package as its users get it, with the examples of docs/fastify.md.
import { execFile, spawn } from 'node:child_process'
import { mkdirSync, mkdtempSync, readFileSync, rmSync, symlinkSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { dirname, join, resolve } from 'node:path'
import { createInterface } from 'node:readline'
import { promisify } from 'node:util'
import { SignJWT } from 'jose'
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest'
import { send, statuses, upstreamWith } from '../support/gateway-http.ts'

const run = promisify(execFile)
const project = mkdtempSync(join(tmpdir(), 'spillway-'))
const CLI = 'node_modules/spillway/dist/cli.js'
const ANY_PORTS = ['--listen', '127.0.0.1:0', '--admin', '127.0.0.1:0']

beforeAll(async () => {
  const { stdout } = await run('npm', ['pack', '--dry-run', '--json', '--ignore-scripts'])
  const { dependencies } = JSON.parse(readFileSync('package.json', 'utf8'))
  const place = (path) => {
    mkdirSync(dirname(join(project, path)), { recursive: true })
    return join(project, path)
  }
  for (const { path } of JSON.parse(stdout)[0].files)
    writeFileSync(place(`node_modules/spillway/${path}`), readFileSync(path))
  // Only what the package declares, and what the examples bring.
  for (const name of [...Object.keys(dependencies), '@fastify/cors', '@fastify/jwt', '@types/node'])
    symlinkSync(resolve('node_modules', name), place(`node_modules/${name}`))
  for (const [, text, name] of readFileSync('docs/fastify.md', 'utf8').matchAll(/```\w+\n((?:\/\/|#) (\S+)\n.*?)```/gs))
    writeFileSync(place(name), text)
})
afterAll(() => rmSync(project, { recursive: true }))

/** Runs a program, and returns the address that it prints. */
async function urlOf(args, env) {
  const child = spawn(process.execPath, args, {
    cwd: project,
    env: { ...process.env, XDG_STATE_HOME: project, ...env },
  })
  onTestFinished(() => void child.kill('SIGKILL'))
  for await (const line of createInterface(child.stdout)) {
    const url = /http:\/\/[^"]+/.exec(line)?.[0]
    if (url) return url
  }
  throw new Error(`It did not start: ${child.stderr.read()}`)
}

test("the guide's service limits its own routes", async () => {
  const url = await urlOf(['service.mjs'], { PORT: '0' })
  expect((await send(url, '/search')).json()).toEqual({ cost: 20 })
  expect(await statuses(url, '/search', ['/checkout', { method: 'POST' }])).toEqual([429, 200])
})

test("the guide's gateway takes its callers from a plugin", async () => {
  const env = { UPSTREAM_URL: (await upstreamWith()).url, JWT_SECRET: 'a secret that only this test knows' }
  const url = await urlOf([CLI, 'serve', 'gateway.yaml', '--plugin', 'auth.mjs', ...ANY_PORTS], env)
  const token = new SignJWT({ sub: 'ann', plan: 'paid' }).setProtectedHeader({ alg: 'HS256' })
  const as = (bearer) => send(url, '/', { headers: { authorization: `Bearer ${bearer}` } })
  expect((await as(await token.sign(Buffer.from(env.JWT_SECRET)))).headers['ratelimit-policy']).toMatch(/^"paid"/)
  expect((await as('forged')).status).toBe(401)
})

test('a plugin may be compiled to CommonJS, take a callback, or depend on another by name', async () => {
  const files = {
    'cors.mjs': "export { default } from '@fastify/cors'",
    'compiled.cjs': "exports.default = async (app) => app.get('/own', () => app.word)",
    'callback.cjs': `module.exports = require('fastify-plugin')(
      (app, _, done) => { app.decorate('word', 'mine'); done() }, { dependencies: ['@fastify/cors'] })`,
  }
  for (const name in files) writeFileSync(join(project, name), files[name])
  const plugins = Object.keys(files).flatMap((name) => ['--plugin', name])
  const env = { UPSTREAM_URL: 'http://127.0.0.1:1' }
  const url = await urlOf([CLI, 'serve', 'gateway.yaml', ...plugins, ...ANY_PORTS], env)
  expect((await send(url, '/own')).text).toBe('mine')
})

test.each([
  ['absent.mjs', undefined, 'Cannot find module'],
  ['named.mjs', 'export const plugin = async () => {}', 'its default export must be a Fastify plugin'],
  [
    'orphan.cjs',
    "module.exports = require('fastify-plugin')(async () => {}, { dependencies: ['a'] })",
    'The dependency',
  ],
  ['throws.mjs', 'export default async () => { throw new Error("planted") }', 'planted'],
])('the plugin %s stops the start with its cause', async (name, text, cause) => {
  if (text) writeFileSync(join(project, name), text)
  const env = { ...process.env, UPSTREAM_URL: 'http://127.0.0.1:1' }
  const serve = run(process.execPath, [CLI, 'serve', 'gateway.yaml', '--plugin', name, ...ANY_PORTS], {
    cwd: project,
    env,
  })
  await expect(serve).rejects.toMatchObject({
    code: 1,
    stderr: expect.stringContaining(`Cannot use the plugin ${name}: ${cause}`),
  })
})

test('its types describe the options and the request', async () => {
  writeFileSync(
    join(project, 'typed.mts'),
    `import Fastify from 'fastify'
import spillway, { type Priority } from 'spillway'
const app = Fastify()
await app.register(spillway, { policy: { tiers: {} }, admin: ':9901' })
// @ts-expect-error
await app.register(spillway, { policy: 3 })
app.get('/', (request): [Priority, number] => [request.spillway.priority, request.spillway.cost])
// @ts-expect-error
app.get('/', (request): number => request.spillway.caller)`,
  )
  const flags = '--noEmit --strict --skipLibCheck --module nodenext --target es2023 --types node typed.mts'
  const checked = await run(resolve('node_modules/.bin/tsc'), flags.split(' '), { cwd: project }).catch(
    (error) => error,
  )
  expect([checked.stdout, checked.code]).toEqual(['', undefined])
})
