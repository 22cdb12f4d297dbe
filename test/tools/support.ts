import { writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { replay } from '../../src/cli/tools/replay/replay.ts'
import { parsePolicy } from '../../src/policy/load.ts'
import { folderWith } from '../support/gateway.ts'

export const START_MS = Date.UTC(2025, 2, 4, 10)

/** Its first line is the upstream, so the text starts on line 2. */
export const policyText = (text: string) => `upstream: http://127.0.0.1:3000\n${text.trim()}\n`
export const policyOf = (text: string) => parsePolicy(policyText(text), 'policy.yaml', {})

export function fileWith(contents: string | Buffer, name = 'file') {
  const path = join(folderWith({}), name)
  writeFileSync(path, contents)
  return path
}

export function commonLine({ ip = '192.0.2.1', second = 0, request = 'GET /', status = 200, user = '-' } = {}) {
  const time = new Date(START_MS + second * 1000).toISOString().slice(11, 19)
  return `${ip} - ${user} [04/Mar/2025:${time} +0000] "${request} HTTP/1.1" ${status} 12 "-" "curl/8"`
}

export function jsonLine({ ms = 0, ...fields } = {}) {
  const start_time = new Date(START_MS + ms).toISOString()
  return JSON.stringify({ start_time, remote_addr: '192.0.2.1', method: 'GET', path: '/', status: 200, ...fields })
}

export const times = (count: number, line: string) => Array(count).fill(line)

export function replayed(policy: string, log: string[] | Buffer, { against = undefined, byUser = false } = {}) {
  const options = { against: against && policyOf(against), byUser, top: 10, progress() {} }
  return replay(policyOf(policy), [fileWith(Array.isArray(log) ? log.join('\n') : log)], options)
}
