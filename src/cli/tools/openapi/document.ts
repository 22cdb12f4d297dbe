import { dirname, isAbsolute, join } from 'node:path'
import { unescape as percentDecode } from 'node:querystring'
import { FileError } from '../file-error.ts'
import { isObject, type JsonObject, objectOf } from '../json.ts'
import { readData } from './read-data.ts'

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
      if (!this.#files.has(file)) this.#files.set(file, readData(file))
    } catch (error) {
      this.#files.set(file, error)
    }
    const contents = this.#files.get(file)
    if (contents instanceof Error) throw contents
    return contents
  }
}
