import { mkdtempSync, renameSync, rmSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { onTestFinished } from 'vitest'
import { startGateway } from '../../src/app/gateway.ts'

const ANY_PORT = { host: '127.0.0.1', port: 0 }

/** A folder holding `files`, removed when the test ends. */
export function folderWith(files: Record<string, string>): string {
  const folder = mkdtempSync(join(tmpdir(), 'spillway-'))
  onTestFinished(() => rmSync(folder, { recursive: true, force: true }))
  for (const [name, text] of Object.entries(files)) writeFileSync(join(folder, name), text)
  return folder
}

/** Starts a gateway in this process from policy text. Call it inside a test; it stops when the test ends. */
export async function gatewayWith(policy: string, { files = {}, ...options } = {}) {
  const folder = folderWith({ ...files, 'policy.yaml': policy })
  const policyPath = join(folder, 'policy.yaml')
  const gateway = await gatewayAt(policyPath, options)
  return {
    ...gateway,
    folder,
    policyPath,
    /** Saves a new policy and applies it at once. Resolves to whether it was accepted. */
    replacePolicy(text: string) {
      writeFileSync(`${policyPath}.new`, text)
      renameSync(`${policyPath}.new`, policyPath)
      return gateway.reload()
    },
  }
}

export async function gatewayAt(policyPath: string, options = {}) {
  const logs = []
  const at = (level) => (fields, message) => logs.push({ level, message, ...fields })
  const log = { info: at('info'), warn: at('warn'), error: at('error') }
  const gateway = await startGateway({
    policyPath,
    env: {},
    listen: ANY_PORT,
    admin: ANY_PORT,
    log,
    sharesEventLoop: true,
    ...options,
  })
  onTestFinished(() => gateway.close(AbortSignal.abort()))
  return { ...gateway, logs, metric: (name, labels = {}) => readMetric(gateway.adminUrl, name, labels) }
}

/** The sum of a metric's series that have these labels. */
export async function readMetric(adminUrl: string, name: string, labels = {}): Promise<number> {
  const text = await (await fetch(`${adminUrl}/metrics`)).text()
  return text
    .split('\n')
    .filter((line) => line.startsWith(`${name}{`) || line.startsWith(`${name} `))
    .filter((line) => Object.entries(labels).every(([label, value]) => line.includes(`${label}="${value}"`)))
    .reduce((sum, line) => sum + Number(line.slice(line.lastIndexOf(' '))), 0)
}
