import { type Condition, type FieldName, GRAPHQL_FIELD } from '../../policy/matching/condition.ts'
import type { Body } from './body.ts'
import { Fields, UNKNOWN, Unreadable, type Wanted, wantedFor } from './fields.ts'
import { GRAPHQL_WANTED, GraphqlReader, QUERY } from './graphql.ts'
import { readQuery } from './head.ts'
import { type Batch, MAX_CALLS } from './json.ts'

/** One thing that a request asks for: the request itself, an item of its batch, or a GraphQL root field. */
export interface Call {
  /** Undefined when they could be anything. */
  readonly fields: Fields | undefined
  /** How many such calls the request holds. */
  readonly count: number
  /** Why some of it could not be read, as fixed text. */
  readonly fault?: string
  /** It may hide any number more. */
  readonly isUncounted?: boolean
}

/** Runs a step that holds the event loop. */
export type Timed = <Result>(work: () => Result) => Result

export const untimed: Timed = (work) => work()

/** Finds the calls of one request, for rules that name these fields. */
export class CallReader {
  /** One for each `body.PATH`. */
  readonly #paths: readonly Wanted[]
  /** The root fields that rules name. Undefined if no rule is about GraphQL. */
  readonly #rootNames: ReadonlySet<string> | undefined
  readonly #query: string
  readonly #graphql = new GraphqlReader()
  readonly #mentionsByText = new Map<string, number>()

  constructor(needed: readonly (FieldName | Condition)[], query: string) {
    const paths = needed.filter(({ kind }): boolean => kind === 'body').map(wantedFor)
    this.#paths = [...new Map(paths.map((wanted): [string, Wanted] => [wanted.key, wanted])).values()]
    const names = needed.flatMap((each): string[] =>
      each.kind === 'graphql' && 'globs' in each ? each.globs.map((glob): string => glob.join('*')) : [],
    )
    this.#rootNames = names.length > 0 ? new Set(names) : undefined
    this.#query = query
  }

  withoutBody(): Call[] {
    if (this.#query === '') return [{ fields: new Fields(), count: 1 }]
    try {
      return this.#callsOf({ items: [this.#fromQuery(true)], unread: 0 })
    } catch (error) {
      return [unreadable(error, this.#mentionsIn(this.#query))]
    }
  }

  async withBody(body: Body, timed: Timed): Promise<Call[]> {
    await timed((): Promise<void> => body.split())
    return timed((): Call[] => this.#read(body))
  }

  #read(body: Body): Call[] {
    try {
      const wanted = this.#rootNames ? [...this.#paths, ...GRAPHQL_WANTED] : this.#paths
      return this.#callsOf(body.read(wanted, this.#fromQuery(false)))
    } catch (error) {
      // A flaw that the service forgives must not make a thousand calls cost as much as one.
      const { text, isLegible, mayBeBatch } = body
      const call = unreadable(error, Math.max(mayBeBatch ? occurrences(/\{/g, text) : 0, this.#mentionsIn(text)))
      return [!isLegible && (mayBeBatch || this.#rootNames) ? { ...call, isUncounted: true } : call]
    }
  }

  /** Many frameworks merge the query's parameters with the body's. */
  #fromQuery(isGraphqlRequest: boolean): Fields {
    const fields = new Fields()
    readQuery(this.#query, this.#paths, fields, false)
    if (this.#rootNames) readQuery(this.#query, GRAPHQL_WANTED, fields, isGraphqlRequest)
    return fields
  }

  #callsOf({ items, unread }: Batch): Call[] {
    const calls = items.flatMap((fields): Call[] =>
      this.#rootNames ? this.#rootCalls(fields) : [{ fields, count: 1 }],
    )
    const count = calls.splice(MAX_CALLS).reduce((sum, call): number => sum + call.count, unread)
    if (count > 0) calls.push({ fields: undefined, count, fault: 'some of its calls are no objects, or are too many' })
    return calls.length > 0 ? calls : [{ fields: new Fields(), count: 1 }]
  }

  #rootCalls(fields: Fields): Call[] {
    const query = fields.get(QUERY.key)
    try {
      const counts = new Map<string, number>()
      for (const name of this.#graphql.rootFields(fields)) {
        // The fields that no rule names are all alike.
        const known = this.#rootNames?.has(name) ? name : ''
        counts.set(known, (counts.get(known) ?? 0) + 1)
      }
      if (counts.size === 0) return [{ fields, count: 1 }]
      return [...counts].map(([text, count]): Call => {
        return { fields: new Fields(fields).set(GRAPHQL_FIELD, { ...query, values: [{ text, folded: text }] }), count }
      })
    } catch (error) {
      const mentions = query.values.map((value): number => this.#mentionsIn(value?.text ?? ''))
      return [{ ...unreadable(error, Math.max(0, ...mentions)), fields: fields.set(GRAPHQL_FIELD, UNKNOWN) }]
    }
  }

  #mentionsIn(text: string): number {
    const names = [...(this.#rootNames ?? [])].filter((name): boolean => name !== '*')
    if (names.length === 0) return 0
    const count = this.#mentionsByText.get(text) ?? occurrences(mentionOf(names), text)
    this.#mentionsByText.set(text, count)
    return count
  }
}

/** `seen` is how many calls its text shows signs of. */
function unreadable(error: unknown, seen: number): Call {
  if (!(error instanceof Unreadable)) throw error
  return { fields: undefined, count: Math.max(1, seen), fault: error.message, isUncounted: seen >= MAX_CALLS }
}

/** Finds any of the names, with or without the escapes of JSON and of URLs. */
function mentionOf(names: readonly string[]): RegExp {
  const spell = (letter: string): string => {
    const [high, low = ''] = letter.charCodeAt(0).toString(16)
    return String.raw`(?:${letter}|(?:\\u00|%)${high}[${low}${low.toUpperCase()}])`
  }
  return new RegExp(String.raw`(?:${names.map((name): string => name.replace(/./g, spell)).join('|')})\b`, 'g')
}

function occurrences(pattern: RegExp, text: string): number {
  let count = 0
  while (count < MAX_CALLS && pattern.test(text)) count++
  return count
}
