import { hash } from 'node:crypto'
import { existsSync } from 'node:fs'
import { copyFile, mkdir, readdir, readFile, realpath, rename, rm, stat, writeFile } from 'node:fs/promises'
import { homedir } from 'node:os'
import { basename, dirname, isAbsolute, join, resolve } from 'node:path'
import { StateLock } from './lock.ts'

const EXTENSION = '.state'
/** Beside a file that was copied, a note with the copy's name. */
const HEIR = '.heir'
/** A platform that gives each start another port would otherwise fill the folder. */
const KEEP_COPIED_MS = 31 * 86_400_000

const IN_USE = new Error('another gateway is using it')

export interface Claimed {
  readonly path: string
  readonly lock: StateLock
  /** Why the lock is not held. The file may still be read, as on a disk that is full. */
  readonly obstacle: Error | undefined
}

export interface Place {
  /** For messages. */
  readonly name: string
  /** How the path starts of each file that any gateway of this policy may take over. */
  stem(): string
  claim(): Promise<Claimed>
}

/** By the XDG Base Directory Specification, which ignores a relative path. */
export function stateDirectory({ XDG_STATE_HOME: home = '' }: NodeJS.ProcessEnv): string {
  return join(isAbsolute(home) ? home : join(homedir(), '.local', 'state'), 'spillway')
}

export function namedPlace(name: string): Place {
  return {
    name,
    stem: (): string => name,
    async claim(): Promise<Claimed> {
      await mkdir(dirname(name), { recursive: true, mode: 0o700 })
      // A snapshot is renamed into place, which would replace a link or a device.
      const path = existsSync(name) ? await realpath(name) : name
      if (existsSync(path) && !(await stat(path)).isFile()) throw new Error('it is not a regular file')
      return claim(path)
    },
  }
}

/**
 * Each policy file and listening address has a file of its own. A gateway that has none yet copies the latest that its
 * policy has left unused, so that moving to another port refills nothing, and nor does starting on the old one again.
 */
export function defaultPlace(
  directory: () => string,
  policyPath: string,
  listen: { host: string; port: number },
): Place {
  const policyId = hash('sha256', resolve(policyPath)).slice(0, 16)
  const stem = `${policyId}-${listen.host.replace(/[^\w.]/g, '_')}-${listen.port}`
  return {
    name: "the user's state directory",
    stem: (): string => join(directory(), policyId),
    async claim(): Promise<Claimed> {
      const folder = directory()
      await mkdir(folder, { recursive: true, mode: 0o700 })
      let claimed = await claim(join(folder, stem + EXTENSION))
      // Any number of gateways can ask for port 0. On another port, the holder is a predecessor that is still draining.
      for (let copy = 2; claimed.obstacle === IN_USE && listen.port === 0; copy++) {
        claimed = await claim(join(folder, `${stem}-${copy}${EXTENSION}`))
      }
      if (claimed.obstacle) return claimed
      const { path, lock } = claimed
      await (existsSync(path) ? moveBack(path) : inherit(folder, policyId, path)).catch(
        async (error): Promise<never> => {
          await lock.release()
          throw error
        },
      )
      return claimed
    },
  }
}

async function claim(path: string): Promise<Claimed> {
  const lock = new StateLock(path)
  const obstacle = await lock.acquire().then(
    (isHeld): Error | undefined => (isHeld ? undefined : IN_USE),
    (error: Error): Error => error,
  )
  return { path, lock, obstacle }
}

async function inherit(folder: string, policyId: string, path: string): Promise<void> {
  const names = (await readdir(folder)).filter((name): boolean => name.startsWith(policyId) && name.endsWith(EXTENSION))
  const files = await Promise.all(
    names.map(async (name) => ({ path: join(folder, name), writtenMs: (await stat(join(folder, name))).mtimeMs })),
  )
  let isCopied = false
  for (const file of files.sort((a, b): number => b.writtenMs - a.writtenMs)) {
    if (!isCopied) isCopied = await copyUnused(file.path, path)
    else if (Date.now() - file.writtenMs > KEEP_COPIED_MS && (await heirOf(file.path))) {
      await Promise.all([rm(file.path, { force: true }), rm(file.path + HEIR, { force: true })])
    }
  }
}

/** A gateway that is back on an earlier port goes on from its copy, unless a running gateway has made that its own. */
async function moveBack(path: string): Promise<void> {
  const heir = await heirOf(path)
  await rm(path + HEIR, { force: true })
  if (heir) await copyUnused(heir, path)
}

/** Copies the latest unused heir of `source`, or else that file itself. Returns false if it is in use. */
async function copyUnused(source: string, path: string): Promise<boolean> {
  if (!existsSync(source)) return false
  const { lock, obstacle } = await claim(source)
  if (obstacle) return false
  try {
    const heir = await heirOf(source)
    if (heir && (await copyUnused(heir, path))) return true
    await copyFile(source, `${path}.new`)
    await rename(`${path}.new`, path)
    await writeFile(source + HEIR, basename(path))
    return true
  } finally {
    await lock.release()
  }
}

async function heirOf(path: string): Promise<string | undefined> {
  const name = existsSync(path + HEIR) ? await readFile(path + HEIR, 'utf8') : ''
  return name.endsWith(EXTENSION) ? join(dirname(path), basename(name)) : undefined
}
