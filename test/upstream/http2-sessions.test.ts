import { spawnSync } from 'node:child_process'
import { join } from 'node:path'
import { expect, test } from 'vitest'

// Node 20 loops until memory runs out if the session is destroyed at once, so this runs in a process of its own.
test("a retired session closes when its last call ends inside one of the session's events", () => {
  const script = join(import.meta.dirname, 'retired-session.mjs')
  const { status, signal, stderr } = spawnSync(process.execPath, [script], { timeout: 30_000, killSignal: 'SIGKILL' })
  expect({ status, signal }, `${stderr}`).toEqual({ status: 0, signal: null })
})
