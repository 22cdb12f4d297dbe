import { type Clues, has } from './clues.ts'
import { plainName } from './structure.ts'

// How much work an operation is, and whether anybody waits for it.

const PAGING =
  /^(?:limit|offset|skip|top|cursor|after|startingafter|marker|(?:per)?page|page(?:size|number|token|limit|offset|cursor)|max(?:results|items)|(?:next|continuation)token)$/
const MORE_FIELD = /^(?:hasmore|next\w*|odatanextlink|cursor|paging|pagination|total(?:count|pages|elements|results))$/
const ITEMS_FIELD = /^(?:data|items|results|value|records|entries)$/

const STREAM_TYPE = /event-stream|ndjson|jsonl/i
const MODEL_INPUT = /^(?:messages|contents|prompt|inputs?)$/
const MODEL_SETTING = /^(?:model|temperature|max(?:completion|output)?tokens|generationconfig)$/

const BULK_WORK = /\b(?:exports?|imports?|bulk|batch(?:es)?(?! get)|backups?|dump|reindex|backfill)\b/
/** In `export settings`, it is the last word that says what is changed. */
const ABOUT_WORK = /\b(?:status|settings?|config\w*|polic(?:y|ies)|schedules?|cancel)\b/
const REPORT = /^report(?:s|ing)?$/
const RUN = /\b(?:runs?|generate|jobs?)$/
const FILE_TYPE = /csv|pdf|zip|spreadsheet|excel/i
const PERIOD_START = /^(?:start(?:date|time)|(?:date)?from(?:date)?|since|period)$/

const SEARCH = /^search\b|\bsearch$|^(?:query|graphql)$/
const UNATTENDED = /^(?:recommendations|telemetry|analytics|beacons?|prefetch)$/

export function isPaged({ query, body }: Clues): boolean {
  return has([...query, ...body], PAGING)
}

export function givesItems({ answer, answerArrays, answerIsArray, last }: Clues): boolean {
  // One thing with a list among its fields has an id of its own.
  const wrapsItems =
    answerArrays.length > 0 &&
    !answer.includes('id') &&
    (has(answerArrays, ITEMS_FIELD) || has(answer, MORE_FIELD) || answerArrays.includes(plainName(last)))
  return answerIsArray || wrapsItems
}

export function isList(clues: Clues): boolean {
  if (!clues.isRead || clues.isItem) return isPaged(clues) && givesItems(clues)
  return isPaged(clues) || givesItems(clues) || (clues.answer.length === 0 && /^(?:list|find)$/.test(clues.verb))
}

/** A request that a model answers, or whose answer is streamed as it is made. A GET that streams only listens. */
export function generates({ method, body, answer, answerTypes, last }: Clues): boolean {
  if (method !== 'POST' || /\b(?:tokens|tokenize|count)\b/.test(last)) return false
  const asksModel = has(body, MODEL_INPUT) && has(body, MODEL_SETTING) && answer.length + answerTypes.length > 0
  // A new session only keeps the prompt and the settings for later calls.
  const opensSession = /\bsessions?$/.test(last)
  return (
    (asksModel && !opensSession) ||
    has(answerTypes, STREAM_TYPE) ||
    (body.includes('stream') && has(body, MODEL_SETTING))
  )
}

/** It starts or does the work. To read, list or cancel such jobs is ordinary. */
export function isBulkWork(clues: Clues): boolean {
  const { steps, last, verb } = clues
  if (clues.isItem || ABOUT_WORK.test(last)) return false
  if (clues.method === 'DELETE') return /\b(?:bulk|batch)\b/.test(last)
  if (verb === 'export' || /^(?:export|dump)\b|\b(?:export|dump)$/.test(last)) return true
  if (!clues.isRead && (verb === 'import' || BULK_WORK.test(last))) return true
  const takesPeriod = has([...clues.query, ...clues.body], PERIOD_START)
  const isLong = takesPeriod || clues.statuses.includes('202') || has(clues.answerTypes, FILE_TYPE)
  // A report may also be a complaint about a post. So one that is sent must show that it starts work.
  if (clues.body.includes('reason')) return false
  if (has(steps.slice(0, -1), REPORT) && !clues.hasId) return isLong || (clues.isRead ? !isList(clues) : RUN.test(last))
  return /\breports?$/.test(last) && isLong && !isList(clues)
}

export function isSearch({ method, isRead, isItem, steps, last, verb, requiredQuery }: Clues): boolean {
  if (!isRead && method !== 'POST') return false
  if (isRead && has(requiredQuery, /^(?:q|query|search)$/)) return true
  return verb === 'search' || (!isItem && (SEARCH.test(last) || (isRead && steps.at(-2) === 'search')))
}

export function isUnattended({ steps }: Clues): boolean {
  return has(steps, UNATTENDED)
}
