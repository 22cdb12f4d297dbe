import type { Pattern } from '../../../policy/matching/pattern.ts'
import { FileError, oneLine } from '../file-error.ts'
import { isObject, type JsonObject, objectOf, textOf } from '../json.ts'
import { type Located, OpenApiDocument } from './document.ts'
import { basePathsOf, patternFor } from './paths.ts'
import { type Structure, structureOf } from './structure.ts'

const METHOD = /^(?:get|put|post|delete|options|head|patch|trace|query)$/i

export interface Operation {
  readonly method: string
  /** As the document writes it, without a base path. */
  readonly path: string
  /** Its operationId, or else its summary. */
  readonly title: string
  /** One for each base path. */
  readonly patterns: readonly Pattern[]
  readonly structure: Structure
  /** Whether an OAuth scheme of the document gets its tokens here. */
  readonly isTokenUrl: boolean
  /** `x-priority` and `x-cost` as written: its own, else its path's, else the document's. */
  readonly priority: unknown
  readonly cost: unknown
}

export interface Api {
  readonly title: string
  readonly operations: readonly Operation[]
  /** The header that its security schemes put an API key in. */
  readonly keyHeader: string | undefined
  /** What was left out, and why. */
  readonly warnings: readonly string[]
}

/** Reads OpenAPI 2.0 or 3.x, as JSON or YAML. Throws `FileError`. */
export function readApi(file: string): Api {
  const document = new OpenApiDocument(file)
  const root = document.root.value
  const paths = document.resolve(root.paths, file)
  const operations: Operation[] = []
  const warnings: string[] = []
  for (const [path, written] of Object.entries(paths.value)) {
    if (path.startsWith('x-')) continue
    for (const operation of operationsAt(path.trim(), document.resolve(written, paths.file), document)) {
      if (operation.patterns.length > 0) operations.push(operation)
      else warnings.push(oneLine(`${operation.method} ${path} is left out: requests with a dot segment get 400`))
    }
  }
  if (operations.length + warnings.length === 0) throw new FileError(file, 'it has no operations under paths')
  return { title: textOf(objectOf(root.info).title), operations, keyHeader: keyHeaderOf(root), warnings }
}

function operationsAt(path: string, item: Located, document: OpenApiDocument): Operation[] {
  const root = document.root.value
  const tokenPaths = tokenPathsOf(root)
  const operations: Operation[] = []
  for (const [key, written] of Object.entries(item.value)) {
    if (!METHOD.test(key)) continue
    const method = key.toUpperCase()
    const located = document.resolve(written, item.file)
    const operation = located.value
    const levels = [operation, item.value, root]
    const inherited = (name: string): unknown => levels.find((level): boolean => level[name] != null)?.[name]
    const basePaths = levels.map(({ servers }): string[] | undefined => basePathsOf(servers)).find(Boolean)
    const bases = basePaths ?? [textOf(root.basePath).trim()]
    operations.push({
      method,
      path,
      title: (textOf(operation.operationId) || textOf(operation.summary)).trim(),
      patterns: bases.flatMap((base): Pattern | [] => patternFor(method, `${base}/${path}`) ?? []),
      structure: structureOf(located, item, document),
      isTokenUrl: ['', ...bases].some((base): boolean => tokenPaths.includes(plainPath(`${base}/${path}`))),
      priority: inherited('x-priority'),
      cost: inherited('x-cost'),
    })
  }
  return operations
}

function schemesOf(root: JsonObject): JsonObject[] {
  return Object.values(objectOf(root.securityDefinitions ?? objectOf(root.components).securitySchemes)).filter(isObject)
}

function tokenPathsOf(root: JsonObject): string[] {
  const flows = schemesOf(root).flatMap((scheme) => [scheme, ...Object.values(objectOf(scheme.flows)).map(objectOf)])
  const urls = flows.flatMap(({ tokenUrl, refreshUrl }): string[] => [textOf(tokenUrl), textOf(refreshUrl)])
  return urls.map((url): string => plainPath(url.replace(/^\w+:\/\/[^/]*/, ''))).filter(Boolean)
}

function plainPath(path: string): string {
  return path.split('/').filter(Boolean).join('/')
}

function keyHeaderOf(root: JsonObject): string | undefined {
  const scheme = schemesOf(root).find((each): boolean => each.type === 'apiKey' && each.in === 'header')
  return /^[\w-]+$/.exec(textOf(scheme?.name).toLowerCase())?.[0]
}
