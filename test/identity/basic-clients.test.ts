import { execFile } from 'node:child_process'
import { writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { promisify } from 'node:util'
import { expect, test } from 'vitest'
import { gatewayWith } from '../support/gateway.ts'
import { upstreamWith } from '../support/gateway-http.ts'

const COMMIT = 'a'.repeat(40)
const PACKAGE = {
  name: 'demo',
  'dist-tags': { latest: '1.2.3' },
  versions: { '1.2.3': { name: 'demo', version: '1.2.3' } },
}

test('git and npm are known by the keys that they send', async () => {
  const upstream = await upstreamWith(({ url, headers }, outgoing) => {
    if (!headers.authorization) outgoing.writeHead(401, { 'www-authenticate': 'Basic realm="code"' }).end()
    else if (url.includes('/info/refs')) outgoing.end(`${COMMIT}\trefs/heads/main\n`)
    else if (url === '/demo') outgoing.setHeader('content-type', 'application/json').end(JSON.stringify(PACKAGE))
    else outgoing.writeHead(404).end()
  })
  const ids = ['git-password', 'git-user', 'npm-password', 'npm-auth']
  const gateway = await gatewayWith(
    `upstream: ${upstream.url}
callers: [{ apiKey: { header: authorization, keys: keys.csv } }]
tiers: { anonymous: { rate: 100/h }, paid: { rate: 100/month } }`,
    { files: { 'keys.csv': `id,key,tier\n${ids.map((id) => `${id},${id}+key=,paid\n`).join('')}` } },
  )
  const { host } = new URL(gateway.url)
  // None of the user's own settings, proxies or credentials.
  const env = { PATH: process.env.PATH, HOME: gateway.folder, GIT_CONFIG_NOSYSTEM: '1', GIT_TERMINAL_PROMPT: '0' }
  const run = async (command, ...args) =>
    (await promisify(execFile)(command, args, { cwd: gateway.folder, env })).stdout

  for (const credentials of ['ann:git-password%2Bkey%3D', 'git-user%2Bkey%3D:']) {
    expect(await run('git', 'ls-remote', `http://${credentials}@${host}/repo.git`)).toContain(COMMIT)
  }
  for (const lines of [
    ['username=ann', `_password=${btoa('npm-password+key=')}`],
    [`_auth=${btoa('ann:npm-auth+key=')}`],
  ]) {
    const settings = [`registry=${gateway.url}/`, 'update-notifier=false', ...lines.map((line) => `//${host}/:${line}`)]
    writeFileSync(join(gateway.folder, '.npmrc'), settings.join('\n'))
    expect(await run('npm', 'view', 'demo', 'version', '--prefer-online')).toBe('1.2.3\n')
  }
  for (const id of ids) {
    const { headers } = await fetch(gateway.url, { headers: { authorization: `Bearer ${id}+key=` } })
    expect(Number(headers.get('x-ratelimit-remaining')), id).toBeLessThan(99)
    expect(headers.get('ratelimit-policy')).toContain('paid')
  }
})
