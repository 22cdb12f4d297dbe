import { type ChildProcess, spawn, spawnSync } from 'node:child_process'
import { once } from 'node:events'
import { mkdtempSync, rmSync } from 'node:fs'
import { type AddressInfo, createServer, type Server } from 'node:net'
import { tmpdir } from 'node:os'
import { delimiter, join } from 'node:path'
import { createInterface } from 'node:readline'
import { InputError } from '../../src/cli/commands/input-error.ts'

export const ROOT = join(import.meta.dirname, '../..')

const START_TIMEOUT_MS = 60_000
const KEPT_LINES = 20
/** Debian keeps nginx in /usr/sbin, which is not on an ordinary user's PATH. */
const env = { ...process.env, PATH: `${process.env.PATH}${delimiter}/usr/sbin` }

const children = new Set<ChildProcess>()
const folders: string[] = []

process.on('exit', (): void => {
  for (const child of children) child.kill('SIGKILL')
  for (const folder of folders) rmSync(folder, { recursive: true, force: true })
})

export interface Started {
  readonly pid: number
  /** The first group of the `ready` pattern. */
  readonly announced: string
  signal(signal: NodeJS.Signals): void
  /** Resolves to the exit status, or null if the signal killed it. */
  stop(signal?: NodeJS.Signals): Promise<number | null>
}

/** Resolves once a line of its output matches `ready`. It is killed when this process exits. */
export function startProcess(
  [command, ...args]: readonly string[],
  ready: RegExp,
  onLine?: (line: string) => void,
): Promise<Started> {
  const child = spawn(command as string, args, { cwd: ROOT, env, stdio: ['ignore', 'pipe', 'pipe'] })
  children.add(child)
  const closed = new Promise<number | null>((resolve): unknown => child.on('close', resolve))
  const signal = (name: NodeJS.Signals): void => void child.kill(name)
  const stop = (name: NodeJS.Signals = 'SIGKILL'): Promise<number | null> => {
    signal(name)
    return closed
  }

  return new Promise((resolve, reject): void => {
    const lastLines: string[] = []
    const timer = setTimeout(stop, START_TIMEOUT_MS)
    const read = (line: string): void => {
      onLine?.(line)
      if (lastLines.push(line) > KEPT_LINES) lastLines.shift()
      const match = ready.exec(line)
      if (!match) return
      clearTimeout(timer)
      resolve({ pid: child.pid as number, announced: match[1] ?? '', signal, stop })
    }
    for (const input of [child.stdout, child.stderr]) createInterface({ input }).on('line', read)
    child.on('error', reject).on('close', (): void => {
      children.delete(child)
      clearTimeout(timer)
      reject(new InputError(`${[command, ...args].join(' ')} did not start:\n${lastLines.join('\n')}`))
    })
  })
}

/** Runs a TypeScript file that prints its URL once it listens. */
export function startScript(path: string, ...args: string[]): Promise<Started> {
  return startProcess([process.execPath, '--import', 'tsx', path, ...args], /^(http:\S+)$/)
}

/** The other half of `startScript`: listens on loopback and prints the URL. */
export function announce(server: Server, port = 0, host = '127.0.0.1'): void {
  server.listen({ host, port, backlog: 4096 }, (): void => {
    console.log(`http://${host}:${(server.address() as AddressInfo).port}`)
  })
}

export function isInstalled(program: string): boolean {
  return spawnSync(program, ['-V'], { env, stdio: 'ignore' }).error === undefined
}

/** Removed when this process exits. */
export function temporaryFolder(): string {
  const folder = mkdtempSync(join(tmpdir(), 'spillway-loadtest-'))
  folders.push(folder)
  return folder
}

export async function freePort(): Promise<number> {
  const probe = createServer()
  await once(probe.listen(0, '127.0.0.1'), 'listening')
  const address = probe.address() as AddressInfo
  await once(probe.close(), 'close')
  return address.port
}
