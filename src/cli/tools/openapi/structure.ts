import { FileError } from '../file-error.ts'
import { itemsOf, type JsonObject, objectOf, textOf } from '../json.ts'
import type { Located, OpenApiDocument } from './document.ts'

/** A schema's alternatives may be many, or circular. The first ones show what it is. */
const MAX_SCHEMA_PARTS = 64

/** What an operation takes and gives. Names are lower case with no marks, so `page_size` and `pageSize` are one. */
export interface Structure {
  readonly query: readonly string[]
  readonly requiredQuery: readonly string[]
  /** The top-level fields of its body. */
  readonly body: readonly string[]
  /** The rest describe its successful answers. */
  readonly answer: readonly string[]
  /** The answer's fields that are arrays. */
  readonly answerArrays: readonly string[]
  readonly answerIsArray: boolean
  readonly answerTypes: readonly string[]
  readonly statuses: readonly string[]
  readonly needsCredentials: boolean
}

export function plainName(name: string): string {
  return name.toLowerCase().replace(/[^a-z\d]/g, '')
}

/** Reads OpenAPI 2's `schema`, `formData` and `produces` as well as OpenAPI 3's `content`. */
export function structureOf(operation: Located, item: Located, document: OpenApiDocument): Structure {
  const root = document.root.value
  const reader = new SchemaReader(document)
  const parameters = [item, operation].flatMap((level): Located[] => reader.each(level, level.value.parameters))
  const sentIn = (place: string): Located[] => parameters.filter(({ value }): boolean => value.in === place)
  const namesOf = (some: Located[]): string[] => some.map(({ value }): string => plainName(textOf(value.name)))

  const bodies = [...sentIn('body'), reader.follow(operation, operation.value.requestBody)]
  const successes = Object.entries(objectOf(operation.value.responses)).filter(([status]) => status.startsWith('2'))
  const answers = successes.map(([, answer]): Located => reader.follow(operation, answer))
  const answerParts = answers.flatMap((answer): Located[] => reader.partsOfMessage(answer))
  const answerFields = answerParts.flatMap(fieldsOf)
  const security = itemsOf(operation.value.security ?? root.security)
  return {
    query: namesOf(sentIn('query')),
    requiredQuery: namesOf(sentIn('query').filter(({ value }): boolean => value.required === true)),
    body: [
      ...namesOf(sentIn('formData')),
      ...bodies.flatMap((body) => reader.partsOfMessage(body).flatMap(fieldsOf)).map(({ name }) => name),
    ],
    answer: answerFields.map(({ name }): string => name),
    answerArrays: answerFields
      .filter(({ parent, schema }): boolean => reader.partsOf(parent, schema).some(isArray))
      .map(({ name }): string => name),
    answerIsArray: answerParts.some(isArray),
    answerTypes: [
      ...answers.flatMap(({ value }): string[] => Object.keys(objectOf(value.content))),
      ...itemsOf(operation.value.produces).map(textOf),
    ],
    statuses: successes.map(([status]): string => status),
    // An empty requirement makes the others optional.
    needsCredentials: security.length > 0 && security.every((one): boolean => Object.keys(objectOf(one)).length > 0),
  }
}

interface Field {
  readonly name: string
  readonly parent: Located
  readonly schema: unknown
}

function fieldsOf(parent: Located): Field[] {
  const properties = Object.entries(objectOf(parent.value.properties))
  return properties.map(([name, schema]): Field => ({ name: plainName(name), parent, schema }))
}

function isArray({ value }: Located): boolean {
  return [value.type].flat().includes('array')
}

class SchemaReader {
  readonly #document: OpenApiDocument

  constructor(document: OpenApiDocument) {
    this.#document = document
  }

  /** Only guesses rest on these parts, so a reference that cannot be followed is no reason to stop. */
  follow({ file }: Located, written: unknown): Located {
    try {
      return this.#document.resolve(written, file)
    } catch (error) {
      if (error instanceof FileError) return { value: {}, file }
      throw error
    }
  }

  each(parent: Located, list: unknown): Located[] {
    return itemsOf(list).map((written): Located => this.follow(parent, written))
  }

  partsOfMessage(message: Located): Located[] {
    const holders = [message.value, ...Object.values(objectOf(message.value.content)).map(objectOf)]
    return holders.flatMap(({ schema }: JsonObject): Located[] => this.partsOf(message, schema))
  }

  /** A schema, and those that it is made of. */
  partsOf(parent: Located, schema: unknown): Located[] {
    const parts = [this.follow(parent, schema)]
    for (const part of parts) {
      const inner = [part.value.allOf, part.value.oneOf, part.value.anyOf].flatMap(itemsOf)
      parts.push(...this.each(part, inner.slice(0, MAX_SCHEMA_PARTS - parts.length)))
    }
    return parts
  }
}
