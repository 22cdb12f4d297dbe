import { HEADER_NAME } from '../matching/condition.ts'
import type { ActualCost, TokenPart } from '../model.ts'
import { demand, oneOrMany, scalar } from './fields.ts'

export const ACTUAL_COSTS = 'tokens, tokens.input, tokens.output, header.NAME, body.JSON.PATH or seconds'

const EXPRESSION = /[+*,|]|\s[-/]|[-/]\s|\s(body|header)\./i
const NO_EXPRESSIONS =
  "a source cannot calculate. Use tokens for a model's input plus output, a limit for each figure, " +
  'or a list such as [body.a, body.b] for the first that is present'

/** The last keys of the paths at which model APIs report tokens. */
const TOKEN_FIELDS: readonly [RegExp, TokenPart][] = [
  [/^(prompt_tokens|input_tokens|promptTokenCount)$/, 'input'],
  [/^(completion_tokens|output_tokens|candidatesTokenCount)$/, 'output'],
  [/^(total_tokens|totalTokenCount)$/, 'total'],
]

function parseActualCost(written: string): ActualCost {
  demand(!EXPRESSION.test(written), NO_EXPRESSIONS)
  const [first = '', ...path] = written.split('.')
  const from = first.toLowerCase()
  const name = path.join('.').toLowerCase()
  if (from === 'seconds' && path.length === 0) return { from }
  if (from === 'tokens' && path.length === 0) return { from, part: 'total' }
  if (from === 'tokens' && (name === 'input' || name === 'output')) return { from, part: name }
  if (from === 'header' && HEADER_NAME.test(name)) return { from, name }
  demand(from === 'body' && path.length > 0 && !path.includes(''))
  demand(!/\[\d+\]/.test(written), 'write an index after a dot, as in body.results.0.cost')
  return { from, path }
}

/** A client can choose an API or a kind of stream that lacks a model's usage path, so `tokens` backs such a path up. */
function withTokens(sources: ActualCost[]): ActualCost[] {
  if (sources.some(({ from }): boolean => from === 'tokens')) return sources
  const keys = sources.map((source): string => (source.from === 'body' && source.path.at(-1)) || '')
  const [part] = keys.flatMap((key) => TOKEN_FIELDS.find(([field]) => field.test(key))?.[1] ?? [])
  return part ? [...sources, { from: 'tokens', part }] : sources
}

export const actualCosts = oneOrMany(
  scalar(ACTUAL_COSTS, parseActualCost, { json: { examples: ['tokens', 'tokens.input', 'tokens.output', 'seconds'] } }),
).transform(withTokens)
