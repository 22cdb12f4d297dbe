import { readFileSync } from 'node:fs'
import { PassThrough } from 'node:stream'
import { gzipSync } from 'node:zlib'
import { describe, expect, test } from 'vitest'
import { finalCost } from '../../src/engine/settlement.ts'
import { parsedPrompt, passingPrompt } from '../../src/engine/usage/prompt.ts'
import { TokenEstimate } from '../../src/engine/usage/token-estimate.ts'
import { usageRecordFor } from '../../src/engine/usage/usage-record.ts'
import { describeCost } from '../../src/policy/describe.ts'
import { enforce, errorsOf, policyOf } from '../policy/harness.ts'

const { passages } = JSON.parse(readFileSync('test/engine/english.json', 'utf8'))
const [{ text: TEXT, tokens: TOKENS }] = passages
const RESERVE = 7
const PARTS = ['tokens.input', 'tokens.output', 'tokens']
const near = (tokens) => expect.toSatisfy((cost) => Math.abs(cost / tokens - 1) <= 0.25, `about ${tokens}`)
const events = (...all) => all.map((event) => `data: ${JSON.stringify(event)}\n\n`).join('')
const pieces = (event) => TEXT.match(/.{1,3}/gs).map(event)

function requestFor(sources, { reserve = RESERVE, more = '' } = {}) {
  const limits = sources.map(
    (each, at) => `l${at}: { rate: 9M/h, cost: { reserve: ${reserve}, actual: ${each} }${more} }`,
  )
  return enforce(`limits: { ${limits} }`).classify('POST /')
}

/** What each source charges for this answer to a prompt of ten passages, and how many of them are estimates. */
async function settle(answer, { sources = PARTS, status = 200, headers = {}, complete = true, ...terms } = {}) {
  const request = await requestFor(sources, terms)
  let estimates = 0
  const prompt = parsedPrompt(request, { input: Array(10).fill(TEXT) }, {})
  const usage = usageRecordFor(request, { estimated: () => estimates++ }, prompt)
  usage.sawHead(status, headers)
  usage.sawChunk(Buffer.from(typeof answer === 'string' ? answer : JSON.stringify(answer)))
  usage.finish(complete, () => {})
  const costs = request.charges.map((charge) => finalCost(charge, usage))
  return { costs, estimates }
}

test.each(passages)('the estimate is within a quarter of a real tokenizer: $source', ({ text, tokens }) => {
  const [whole, split] = [new TokenEstimate(), new TokenEstimate()]
  whole.add(text)
  for (const character of text) split.add(character)
  expect([whole.tokens, split.tokens]).toEqual([near(tokens), whole.tokens])
})

const chat = pieces((content) => ({ choices: [{ delta: { role: 'assistant', content }, finish_reason: null }] }))
const chatEnd = { choices: [{ delta: {}, finish_reason: 'stop' }] }
const chatUsage = { usage: { prompt_tokens: 30, completion_tokens: 12, total_tokens: 42 } }
const responses = pieces((delta) => ({ type: 'response.output_text.delta', item_id: 'msg_1', delta }))
const responsesUsage = { usage: { input_tokens: 30, output_tokens: 12, total_tokens: 42 } }
const cached = { input_tokens: 5, cache_creation_input_tokens: 10, cache_read_input_tokens: 15 }
const anthropic = [
  { type: 'message_start', message: { content: [], stop_reason: null, usage: { ...cached, output_tokens: 1 } } },
  ...pieces((text) => ({ type: 'content_block_delta', delta: { type: 'text_delta', text } })),
]
const anthropicEnd = { type: 'message_delta', delta: { stop_reason: 'end_turn' }, usage: { output_tokens: 12 } }
const gemini = pieces((text) => ({
  candidates: [{ content: { parts: [{ text }], role: 'model' } }],
  usageMetadata: { promptTokenCount: 30, totalTokenCount: 30 },
}))
const geminiEnd = {
  candidates: [{ content: { parts: [{ text: '.' }] }, finishReason: 'STOP' }],
  usageMetadata: { promptTokenCount: 30, candidatesTokenCount: 8, thoughtsTokenCount: 4, totalTokenCount: 42 },
}

test.each([
  ['OpenAI chat', { ...chatUsage, choices: [{ message: { content: TEXT }, finish_reason: 'stop' }] }],
  ['OpenAI chat, streamed', `${events(...chat, chatEnd, { choices: [], ...chatUsage })}data: [DONE]\n\n`],
  ['Responses', { output: [{ content: [{ text: TEXT }] }], ...responsesUsage }],
  ['Responses, streamed', events(...responses, { type: 'response.completed', response: responsesUsage })],
  ['Anthropic', { content: [{ text: TEXT }], stop_reason: 'end_turn', usage: { ...cached, output_tokens: 12 } }],
  ['Anthropic, streamed', events(...anthropic, anthropicEnd)],
  ['Gemini', geminiEnd],
  ['Gemini, streamed', events(...gemini, geminiEnd)],
  ['Gemini, as an array', [...gemini, geminiEnd]],
])('%s pays what it reports', async (_, answer) => {
  expect(await settle(answer)).toEqual({ costs: [30, 12, 42], estimates: 0 })
})

describe('with no final figure', () => {
  const calls = pieces((part) => ({ choices: [{ delta: { tool_calls: [{ function: { arguments: part } }] } }] }))
  const zeros = { usage: { prompt_tokens: 0, completion_tokens: 0, total_tokens: 0 } }

  test.each([
    ['OpenAI chat', events(...chat)],
    ['a tool call', events(...calls)],
    ['a server that reports zeros', events(...chat.map((event) => ({ ...event, ...zeros })))],
    ['Responses', events(...responses, { type: 'response.output_text.done', text: TEXT })],
    ['speech', events(...responses, { type: 'response.audio.delta', delta: 'aB3'.repeat(9000) })],
  ])('%s pays for the prompt and the text', async (_, answer) => {
    const costs = [near(10 * TOKENS), near(TOKENS), near(11 * TOKENS)]
    expect(await settle(answer, { complete: false })).toEqual({ costs, estimates: 3 })
  })

  test.each([
    ['Anthropic', events(...anthropic)],
    ['Gemini', events(...gemini)],
    ["Gemini's array", JSON.stringify(gemini).slice(0, -5)],
  ])('%s keeps the input that it reported', async (_, answer) => {
    const costs = [30, near(TOKENS), near(30 + TOKENS)]
    expect(await settle(answer, { complete: false })).toEqual({ costs, estimates: 2 })
  })

  test('the reserve is a floor until the model has finished, and for a format that is not known', async () => {
    const terms = { sources: ['tokens.output'], reserve: 5000 }
    expect((await settle(events(...chat), { ...terms, complete: false })).costs).toEqual([5000])
    expect((await settle(events(...chat, chatEnd), { ...terms, complete: false })).costs).toEqual([near(TOKENS)])
    expect((await settle({ answer: TEXT }, terms)).costs).toEqual([5000])
  })

  test('a client that leaves before any answer pays for its prompt', async () => {
    expect((await settle('', { status: 0, complete: false })).costs).toEqual([
      near(10 * TOKENS),
      RESERVE,
      near(10 * TOKENS),
    ])
  })
})

test('embeddings have no output', async () => {
  expect((await settle({ data: [], usage: { prompt_tokens: 30, total_tokens: 30 } })).costs).toEqual([30, 0, 30])
})

test("a model's usage path is backed by other formats and the estimate, and any other path is not", async () => {
  const sources = ['body.usage.completion_tokens', 'body.usage.total_tokens', 'body.usage.credits']
  expect((await settle(events(...anthropic, anthropicEnd), { sources })).costs).toEqual([12, 42, RESERVE])
  expect((await settle(events(...chat), { sources })).costs).toEqual([near(TOKENS), near(11 * TOKENS), RESERVE])
  const stale = { sources: ['body.usageMetadata.totalTokenCount'], complete: false }
  expect((await settle(events(...gemini), stale)).costs).toEqual([near(30 + TOKENS)])
})

test('of a list, the first figure that is present counts, before any estimate', async () => {
  const sources = ['[body.a, body.b, header.x-used]', '[tokens, header.x-used]', '[body.a, body.c]']
  const { costs } = await settle({ b: 2, content: TEXT }, { sources, headers: { 'x-used': '3' } })
  expect(costs).toEqual([2, 3, RESERVE])
})

test('an error uses no tokens, unless `count` says so', async () => {
  const sources = ['tokens', 'body.usage.total_tokens', 'body.credits']
  for (const status of [400, 429, 500]) expect((await settle({}, { sources, status })).costs).toEqual([0, 0, RESERVE])
  expect((await settle({}, { sources: ['tokens'], status: 400, more: ', count: 4xx' })).costs).toEqual([RESERVE])
})

describe('a forwarded prompt', () => {
  async function measure(body, coding = undefined) {
    const stream = new PassThrough()
    const prompt = passingPrompt(await requestFor(['tokens']), stream, coding)
    const bytes = Buffer.from(body)
    for (let at = 0; at < bytes.length; at += 101) stream.write(bytes.subarray(at, at + 101))
    await new Promise((resolve) => stream.end().on('end', resolve))
    return new Promise((resolve) => prompt.measure(resolve))
  }
  const asking = (...content) => JSON.stringify({ messages: [{ role: 'user', content }] })
  const base64 = gzipSync(JSON.stringify(passages)).toString('base64').repeat(20)
  const escaped = TEXT.replace(/./gs, (one) => `\\u${one.charCodeAt(0).toString(16).padStart(4, '0')}`)

  test.each([
    ['indented, after a byte-order mark', `\ufeff${JSON.stringify({ input: TEXT }, null, 8)}`, TOKENS],
    ['written in escapes', `{"input":"${escaped}"}`, TOKENS],
    ['of token numbers', JSON.stringify({ prompt: Array(500).fill(31_337) }), 500],
    ['with an image', asking({ image_url: { url: `data:image/png;base64,${base64}` } }), 1000],
    ['with text where an image may be', asking({ data: TEXT.repeat(20) }), 20 * TOKENS],
    ['that is not JSON', TEXT, TOKENS],
  ])('%s', async (_, body, tokens) => {
    expect(await measure(body)).toEqual(near(tokens))
  })

  test('is read through compression', async () => {
    expect(await measure(gzipSync(asking(TEXT.repeat(50))), 'gzip')).toEqual(near(50 * TOKENS))
  })

  test('pays in full for base64 that is sent as text, and nothing for an uploaded file', async () => {
    expect(await measure(asking({ text: base64 }))).toBeGreaterThan(base64.length / 2)
    expect(await measure(`--edge\r\n\r\n${asking(TEXT)}\r\n--edge--`)).toBe(0)
  })
})

test.each([
  ['body.a + body.b', /cannot calculate\. Use tokens .* or a list/],
  ['header.a+header.b', /cannot calculate/],
  ['body.a - body.b', /cannot calculate/],
  ['body.a[0].b', /index after a dot/],
  ['tokens.cached', /expected tokens, tokens\.input, tokens\.output/],
])('actual: %s is refused', (actual, advice) => {
  expect(errorsOf(`limits: { a: { rate: 9/s, cost: { actual: "${actual}" } } }`)).toEqual([
    expect.stringMatching(advice),
  ])
})

test('`check` tells all that a usage path does', () => {
  const { limits } = policyOf('limits: { a: { rate: 9/s, cost: { reserve: 1, actual: body.usage.input_tokens } } }')
  expect(describeCost(limits.find(({ name }) => name === 'a'))).toBe(
    "1 at first, then the response's usage.input_tokens, or else the model's input tokens; free on 4xx or 5xx",
  )
})
