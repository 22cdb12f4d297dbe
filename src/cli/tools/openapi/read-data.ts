import { existsSync } from 'node:fs'
import { type Document, isScalar, parseDocument, visit, YAMLParseError } from 'yaml'
import { readTextFile } from '../../../policy/text/read-file.ts'
import { parseAs, type Syntax } from '../../../policy/text/syntax.ts'
import { FileError } from '../file-error.ts'

const MAX_BYTES = 64 * 2 ** 20
const MAX_ALIASES = 10_000
const ARCHIVE = /\.(?:gz|zip)$/i

/** A document has numbers and booleans, and may be far larger than a policy. */
const OPENAPI: Syntax<Document> = {
  name: 'JSON or YAML',
  parse(text, lineCounter): { contents: Document; errors: YAMLParseError[] } {
    const contents = parseDocument(text, { ...(lineCounter && { lineCounter }), merge: true, prettyErrors: false })
    return { contents, errors: [...contents.errors, ...(text.includes('\u00a0') ? falseIndents(contents) : [])] }
  },
}

/** What a file of JSON or YAML holds. Throws `FileError`. */
export function readData(file: string): unknown {
  const text = readText(file)
  try {
    // JSON is YAML too, but its own parser is far quicker on documents of this size.
    return JSON.parse(text)
  } catch {
    return parseYaml(text, file)
  }
}

function readText(file: string): string {
  try {
    return readTextFile(file, MAX_BYTES)
  } catch (error) {
    const reason =
      ARCHIVE.test(file) && existsSync(file) ? 'it is compressed; unpack it first' : (error as Error).message
    throw new FileError(file, `cannot read the OpenAPI document: ${reason}`)
  }
}

function parseYaml(text: string, file: string): unknown {
  const { contents, lines, faults } = parseAs(OPENAPI, text)
  const [first] = faults.toSorted((a, b): number => a.offset - b.offset)
  if (first) {
    const { line, col } = lines.linePos(first.offset)
    throw new FileError(`${file}:${line}:${col}`, first.message)
  }
  try {
    return contents?.toJS({ maxAliasCount: MAX_ALIASES })
  } catch (error) {
    throw new FileError(file, `invalid ${OPENAPI.name}: ${(error as Error).message}`)
  }
}

/** To YAML, no-break spaces before a key are part of its name. An operation indented with them would vanish. */
function falseIndents(document: Document): YAMLParseError[] {
  const errors: YAMLParseError[] = []
  visit(document, {
    Pair(_, { key }): void {
      if (!isScalar(key) || key.type !== 'PLAIN' || !key.range || !key.source?.startsWith('\u00a0')) return
      errors.push(new YAMLParseError([key.range[0], key.range[1]], 'BAD_INDENT', 'a key starts with a no-break space'))
    },
  })
  return errors
}
