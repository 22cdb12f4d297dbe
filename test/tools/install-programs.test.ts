import { spawnSync } from 'node:child_process'
import { chmodSync, readdirSync, symlinkSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { folderWith } from '../support/gateway.ts'

const INSTALLER = '#!/bin/sh\necho "ran $*"\n[ "$1" != install ] || : > "$PATH/promtool"'
const SUDO = '#!/bin/sh\n[ "$1" = -n ] || exec "$@"'
const SUDO_WITH_PASSWORD = '#!/bin/sh\nexit 1'

/** Its PATH holds a shell, these scripts, and every program but promtool. */
function installAs(uid, scripts) {
  const PATH = folderWith({ 'redis-server': '', openssl: '', chromium: '', curl: '', haproxy: '', ...scripts })
  for (const name of readdirSync(PATH)) chmodSync(join(PATH, name), 0o755)
  symlinkSync('/bin/sh', join(PATH, 'sh'))
  const args = ['--import', `data:text/javascript,process.getuid=()=>${uid}`, 'test/install-programs.mjs']
  const { status, stdout, stderr } = spawnSync(process.execPath, args, { env: { PATH }, encoding: 'utf8' })
  return { status, output: stdout + stderr }
}

test.each([
  ['nothing is missing', 0, { promtool: '', 'apt-get': INSTALLER }, 0, /^$/],
  ['root has apt', 0, { 'apt-get': INSTALLER }, 0, /not installed: promtool.*ran install -y \S+ prometheus/s],
  ['sudo needs no password', 1000, { 'apt-get': INSTALLER, sudo: SUDO }, 0, /ran install -y \S+ prometheus/],
  ['sudo needs one', 1000, { 'apt-get': INSTALLER, sudo: SUDO_WITH_PASSWORD }, 1, /needs root.*sudo sh -c 'apt-get/s],
  ['there is brew', 1000, { brew: INSTALLER }, 0, /ran install prometheus/],
  ['the package lacks the program', 1000, { brew: '#!/bin/sh\n' }, 1, /failed.*brew install prometheus/s],
  ['there is no package manager', 0, {}, 1, /neither apt nor brew/],
])("the tests' programs, when %s", (_, uid, scripts, status, output) => {
  expect(installAs(uid, scripts)).toEqual({ status, output: expect.stringMatching(output) })
})
