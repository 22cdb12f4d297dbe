import { createHash } from 'node:crypto'
import { dirname, isAbsolute, join, resolve } from 'node:path'
import type { z } from 'zod'
import { BadValue, type Place, type Problem } from '../errors.ts'
import type { KeyList } from '../keys/key-list.ts'
import type { FindKeys } from '../keys/origin.ts'
import type { KeyOrigin } from '../model.ts'
import { NAME, NAME_RULE } from '../schema/fields.ts'
import { validate } from '../schema/validate.ts'
import type { Environment } from '../text/environment.ts'
import { advice } from '../text/wording.ts'
import { type Path, YamlFile } from '../text/yaml-file.ts'

/** What one load gathers from all of its files. */
export class Findings {
  readonly problems: Problem[] = []
  readonly warnings: Problem[] = []
  readonly files = new Set<string>()
  readonly digest = createHash('sha256')
}

/** How a policy gets at the files and key lists that it names. */
export interface Readers {
  readonly readText: (path: string) => string
  readonly findKeys: FindKeys
}

/** A YAML file on its way to becoming a policy: where its values stand, and what is wrong with them. */
export class Draft {
  readonly #file: YamlFile
  readonly #name: string
  readonly #findings: Findings
  readonly #readers: Readers
  readonly #damaged = new Set<string>()

  constructor(text: string, name: string, env: Environment, findings: Findings, readers: Readers) {
    this.#file = new YamlFile(text, name, env)
    this.#name = name
    this.#findings = findings
    this.#readers = readers
  }

  /** Reports what does not fit the schema, and returns the rest. `blank` stands for a file with nothing in it. */
  read<T>(schema: z.ZodType<T>, blank: unknown): T | undefined {
    const data = this.#file.data === '' ? blank : this.#file.data
    const { value, removed = [] } = data === undefined ? {} : validate(schema, this.#file, data)
    for (const path of removed) {
      for (let length = 0; length <= path.length; length++) this.#damaged.add(path.slice(0, length).join('\n'))
    }
    for (const problem of this.#file.problems) this.#findings.problems.push(problem)
    return value
  }

  get data(): unknown {
    return this.#file.data
  }

  addToDigest(data: unknown): void {
    this.#findings.digest.update(JSON.stringify(data ?? null, withoutPasswords))
  }

  /** Whether nothing at or under `path` was taken out. Checks of what is missing would otherwise repeat an error. */
  isWhole(path: Path): boolean {
    return !this.#damaged.has(path.join('\n'))
  }

  place(path: Path): Place {
    return this.#file.place(path, 'key')
  }

  line(path: Path): number {
    return this.place(path).line
  }

  /** A scalar as it stands in the file, with any `${NAME}` in it. */
  written(path: Path): string | undefined {
    return this.#file.written(path)
  }

  report(problem: Problem): void {
    this.#findings.problems.push(problem)
  }

  reportWarning(warning: Problem): void {
    this.#findings.warnings.push(warning)
  }

  error(path: Path, message: string, part: 'key' | 'value' = 'value'): void {
    this.report({ ...this.#file.place(path, part), message })
  }

  warn(path: Path, message: string): void {
    this.reportWarning({ ...this.place(path), message })
  }

  checkName(path: Path, kind: string): void {
    const name = String(path.at(-1))
    if (!NAME.test(name)) this.error(path, `invalid ${kind} name ${JSON.stringify(name)}: expected ${NAME_RULE}`, 'key')
  }

  unknownName(path: Path, kind: string, name: string, known: Iterable<string>, part: 'key' | 'value' = 'value'): void {
    const written = part === 'key' ? name : this.#file.written(path)
    this.error(path, `unknown ${kind} ${JSON.stringify(written)}; ${advice(name, [...known])}`, part)
  }

  /** Reports unless exactly one of these keys is set. */
  checkOneOf(path: Path, written: Record<string, unknown>, keys: readonly string[], expected: string): void {
    const present = keys.filter((key): boolean => written[key] !== undefined)
    if (present.length > 1) this.error([...path, present[1] ?? ''], `expected only one of ${expected}`, 'key')
    else if (present.length === 0 && this.isWhole(path)) this.error(path, `expected one of ${expected}`)
  }

  /** Paths in a file start from that file's folder. */
  locate(path: string): string {
    return isAbsolute(path) ? path : join(dirname(this.#name), path)
  }

  /** Parses the file that the value at `path` names. `parse` may throw `BadValue`. */
  readFile<T>(path: Path, relativePath: string, parse: (text: string, name: string) => T): T | undefined {
    return this.#useFile(path, relativePath, (name): T => {
      const text = this.#readers.readText(name)
      this.#findings.digest.update(text)
      return parse(text, name)
    })
  }

  /** Undefined if the list cannot be read, or has yet to come. A file also gives its path as it was written. */
  readKeys(path: Path, origin: KeyOrigin, relativePath: string | undefined): KeyList | undefined {
    const find = (): KeyList | undefined => this.#readers.findKeys(origin)
    return relativePath === undefined ? find() : this.#useFile(path, relativePath, find)
  }

  #useFile<T>(path: Path, relativePath: string, use: (name: string) => T): T | undefined {
    const name = this.locate(relativePath)
    this.#findings.files.add(resolve(name))
    try {
      return use(name)
    } catch (error) {
      if (!(error instanceof BadValue)) throw error
      // People paste a secret where its file's path belongs.
      const looksLikePath = /\.\w{1,5}$|^\.{0,2}\/[a-z]+\//.test(relativePath)
      const shown = looksLikePath ? name : `the file that ${String(path.at(-1))} names`
      this.error(path, `cannot use ${shown}: ${error.message}`)
      return undefined
    }
  }
}

/** The digest is public, and a password that a person chose could be guessed against it. */
function withoutPasswords(key: string, value: unknown): unknown {
  if (typeof value !== 'string') return value
  return key === 'password' ? '' : value.replace(/^(rediss?:\/\/).*@/, '$1')
}
