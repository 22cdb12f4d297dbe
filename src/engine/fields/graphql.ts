import { hash } from 'node:crypto'
import { createRequire } from 'node:module'
import type * as Language from 'graphql/language/index.js'
import { type Fields, Unreadable, type Wanted, wantedAt } from './fields.ts'

/** The first two are for all the documents of a request together. */
const MAX_CHARACTERS = 512 * 1024
const MAX_TOKENS = 50_000
const MAX_DEPTH = 200

export const QUERY = wantedAt('graphql.query', ['query'], true)
const OPERATION_NAME = wantedAt('graphql.operationName', ['operationName'], true)
const QUERY_HASH = wantedAt('graphql.hash', ['extensions', 'persistedQuery', 'sha256Hash'])
/** Given one of these, a server may run a stored document and ignore the text. */
const STORED = ['id', 'documentId', 'doc_id', 'queryId'].map((name): Wanted => wantedAt('graphql.stored', [name]))

/** The fields of a GraphQL request that say what will run. */
export const GRAPHQL_WANTED: readonly Wanted[] = [QUERY, OPERATION_NAME, QUERY_HASH, ...STORED]

let language: typeof Language | undefined

/** A policy that has no `graphql.field` never loads the package. */
export function loadGraphql(): typeof Language {
  language ??= createRequire(import.meta.url)('graphql/language') as typeof Language
  return language
}

/** Reads the documents of one request. */
export class GraphqlReader {
  #characters = 0
  #tokens = 0

  /** The name of each root field that will run, once for each alias. Throws `Unreadable`. */
  rootFields(fields: Fields): string[] {
    const [text, another] = textsOf(fields, QUERY)
    const isStored = textsOf(fields, STORED[0] as Wanted).length > 0
    if (text === undefined || isStored) throw new Unreadable('it may run a stored GraphQL document')
    if (another !== undefined) throw new Unreadable('it has several GraphQL documents')
    const document = this.#parse(text)
    if (textsOf(fields, QUERY_HASH).some((digest): boolean => digest !== hash('sha256', text)))
      throw new Unreadable('its persisted query has the hash of another text')
    return rootFieldsOf(document, fields)
  }

  #parse(text: string): Language.DocumentNode {
    const { Lexer, Source, TokenKind, parse } = loadGraphql()
    this.#characters += text.length
    if (this.#characters > MAX_CHARACTERS) throw new Unreadable('its GraphQL is too long')
    try {
      const lexer = new Lexer(new Source(text))
      let depth = 0
      for (let { kind } = lexer.advance(); kind !== TokenKind.EOF; { kind } = lexer.advance()) {
        if (kind === TokenKind.BRACE_L || kind === TokenKind.BRACKET_L) depth++
        else if (kind === TokenKind.BRACE_R || kind === TokenKind.BRACKET_R) depth--
        if (depth > MAX_DEPTH || ++this.#tokens > MAX_TOKENS)
          throw new Unreadable('its GraphQL is too deep or too long')
      }
      return parse(text, { noLocation: true })
    } catch (error) {
      throw error instanceof Unreadable ? error : new Unreadable('it is not valid GraphQL')
    }
  }
}

/** The distinct texts of a field, but for an empty one. */
function textsOf(fields: Fields, { key }: Wanted): string[] {
  const texts = fields.get(key).values.map((value): string => {
    if (!value) throw new Unreadable('a field of its GraphQL request is not text')
    return value.text
  })
  return [...new Set(texts)].filter((text): boolean => text !== '')
}

/** Each fragment is entered once, as in execution, so neither a cycle nor a pyramid of them takes time. */
function rootFieldsOf({ definitions }: Language.DocumentNode, fields: Fields): string[] {
  const { Kind } = loadGraphql()
  const fragments = new Map<string, Language.SelectionSetNode | undefined>()
  let operations: Language.OperationDefinitionNode[] = []
  for (const node of definitions) {
    if (node.kind === Kind.OPERATION_DEFINITION) operations.push(node)
    if (node.kind !== Kind.FRAGMENT_DEFINITION) continue
    if (fragments.has(node.name.value)) throw new Unreadable('its GraphQL defines a fragment twice')
    fragments.set(node.name.value, node.selectionSet)
  }
  if (operations.length > 1) {
    const { values, isNamed, isDoubted } = fields.get(OPERATION_NAME.key)
    const isChosen = ({ name }: Language.OperationDefinitionNode): boolean =>
      isNamed && !isDoubted && values.every((value): boolean => value !== undefined && value.text === name?.value)
    operations = operations.filter(isChosen)
  }
  if (operations.length !== 1) throw new Unreadable('it does not name one GraphQL operation')

  const byAlias = new Map<string, string>()
  const pending = operations.map(({ selectionSet }): Language.SelectionSetNode | undefined => selectionSet)
  for (const set of pending) {
    for (const node of set?.selections ?? []) {
      if (node.kind === Kind.FIELD)
        byAlias.set(`${(node.alias ?? node.name).value}:${node.name.value}`, node.name.value)
      else if (node.kind === Kind.INLINE_FRAGMENT) pending.push(node.selectionSet)
      else if (!fragments.has(node.name.value)) throw new Unreadable('its GraphQL lacks a fragment')
      else {
        pending.push(fragments.get(node.name.value))
        fragments.set(node.name.value, undefined)
      }
    }
  }
  // Clients add it by themselves, and it is no work.
  return [...byAlias.values()].filter((name): boolean => name !== '__typename')
}
