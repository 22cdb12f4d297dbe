import { readFileSync, statSync } from 'node:fs'
import { dirname, isAbsolute, join } from 'node:path'
import { unescape as percentDecode } from 'node:querystring'
import { LineCounter, parse, YAMLParseError } from 'yaml'
import { FileError, reasonOf } from '../file-error.ts'
import { isObject, type JsonObject, objectOf } from '../json.ts'

const MAX_BYTES = 64 * 2 ** 20
const MAX_ALIASES = 10_000
const MAX_REFERENCE_HOPS = 32

/** An object, and the file that its references are relative to. */
export interface Located {
  readonly value: JsonObject
  readonly file: string
}

/** An OpenAPI document and the local files that it refers to. Nothing is ever fetched. */
export class OpenApiDocument {
  readonly root: Located
  /** What each holds, or the error that reading it gave. */
  readonly #files = new Map<string, unknown>()

  constructor(file: string) {
    const value = objectOf(this.#contentsOf(file))
    if (!/^[23](\.|$)/.test(String(value.openapi ?? value.swagger).trim())) {
      throw new FileError(file, 'expected an OpenAPI document, with openapi: 3.x or swagger: "2.0" at its top level')
    }
    this.root = { value, file }
  }

  /** Follows `$ref`. Fields beside a reference take the place of those that it points to. */
  resolve(written: unknown, writtenIn: string): Located {
    let value = objectOf(written)
    let file = writtenIn
    for (let hops = 0; typeof value.$ref === 'string'; hops++) {
      const { $ref, ...siblings } = value
      if (hops === MAX_REFERENCE_HOPS) throw new FileError(file, `$ref "${$ref}" leads in a circle`)
      const target = this.#target($ref, file)
      value = { ...target.value, ...siblings }
      file = target.file
    }
    return { value, file }
  }

  #target(reference: string, from: string): Located {
    if (/^(?:[a-z][a-z\d+.-]+:|\/\/)/i.test(reference)) {
      throw new FileError(from, `$ref "${reference}" is a URL, which is not fetched; bundle the document into one file`)
    }
    const [path = '', pointer = ''] = reference.split('#').map((part): string => percentDecode(part))
    const file = isAbsolute(path) ? path : path === '' ? from : join(dirname(from), path)
    let value = this.#contentsOf(file)
    for (const token of pointer.split('/').slice(1)) {
      value = (value as JsonObject | null | undefined)?.[token.replaceAll('~1', '/').replaceAll('~0', '~')]
    }
    if (!isObject(value)) throw new FileError(from, `$ref "${reference}" points to nothing`)
    return { value, file }
  }

  #contentsOf(file: string): unknown {
    try {
      if (!this.#files.has(file)) this.#files.set(file, parseText(readText(file), file))
    } catch (error) {
      this.#files.set(file, error)
    }
    const contents = this.#files.get(file)
    if (contents instanceof Error) throw contents
    return contents
  }
}

function readText(file: string): string {
  try {
    if (statSync(file).size > MAX_BYTES) throw new Error(`it is larger than the limit of ${MAX_BYTES / 2 ** 20} MiB`)
    return new TextDecoder('utf-8', { fatal: true }).decode(readFileSync(file))
  } catch (error) {
    throw new FileError(file, `cannot read the OpenAPI document: ${reasonOf(error)}`)
  }
}

/** JSON is YAML too, but its own parser is far quicker on documents of this size. */
function parseText(text: string, file: string): unknown {
  try {
    return JSON.parse(text)
  } catch {
    return parseYaml(text, file)
  }
}

function parseYaml(text: string, file: string): unknown {
  const lineCounter = new LineCounter()
  try {
    return parse(text, { lineCounter, merge: true, maxAliasCount: MAX_ALIASES, prettyErrors: false, logLevel: 'error' })
  } catch (error) {
    const at = error instanceof YAMLParseError ? lineCounter.linePos(error.pos[0]) : undefined
    throw new FileError(at ? `${file}:${at.line}:${at.col}` : file, `invalid JSON or YAML: ${(error as Error).message}`)
  }
}
