// The tests run real programs. This installs the missing ones, or prints the command that would.
import { spawnSync } from 'node:child_process'
import { findProgram } from './support/programs.mjs'

const PACKAGES = {
  'redis-server': { apt: 'redis-server', brew: 'redis' },
  openssl: { apt: 'openssl', brew: 'openssl' },
  curl: { apt: 'curl', brew: 'curl' },
  haproxy: { apt: 'haproxy', brew: 'haproxy' },
  promtool: { apt: 'prometheus', brew: 'prometheus' },
  chromium: { apt: 'chromium', brew: 'google-chrome' },
}

const succeeds = (command, stdio) => spawnSync('sh', ['-c', command], { stdio }).status === 0

function stop(message) {
  console.error(message)
  process.exit(1)
}

const findMissing = () => Object.keys(PACKAGES).filter((name) => !findProgram(name))
const missing = findMissing()
if (missing.length > 0) {
  console.log(`The tests need programs that are not installed: ${missing.join(', ')}`)
  const manager = findProgram('apt-get') ? 'apt' : findProgram('brew') ? 'brew' : undefined
  if (!manager) stop('Found neither apt nor brew. Install them, put them on PATH, and run `npm test` again.')

  const packages = missing.map((name) => PACKAGES[name][manager]).join(' ')
  const apt = `apt-get update && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends ${packages}`
  const needsSudo = manager === 'apt' && process.getuid() !== 0
  const command = manager === 'brew' ? `brew install ${packages}` : needsSudo ? `sudo sh -c '${apt}'` : apt
  const advice = `Run this, then \`npm test\` again:\n\n  ${command}\n`
  if (needsSudo && !succeeds('sudo -n true', 'ignore')) stop(`Installing them needs root. ${advice}`)

  console.log(`Installing them: ${command}`)
  if (!succeeds(command, 'inherit') || findMissing().length > 0) stop(`The installation failed. ${advice}`)
}
