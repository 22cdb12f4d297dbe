import { readFileSync } from 'node:fs'
import { Readable } from 'node:stream'
import Fastify from 'fastify'
import OpenAI from 'openai'
import { expect, onTestFinished, test, vi } from 'vitest'
import spillway from '../../src/index.ts'
import { folderWith, gatewayWith, readMetric } from '../support/gateway.ts'
import { eventually } from '../support/gateway-http.ts'

const [question, answer] = JSON.parse(readFileSync('test/engine/english.json', 'utf8')).passages
// Past the size at which a request's body is streamed to the upstream.
const REPEATS = 120
const [INPUT, OUTPUT] = [REPEATS * question.tokens, answer.tokens]
const BUDGET = 1_000_000
const EVENTS = { 'content-type': 'text/event-stream' }
const near = (tokens) => expect.toSatisfy((cost) => Math.abs(cost / tokens - 1) <= 0.25, `about ${tokens}`)

const limit = (actual) => ({
  match: 'POST /v1/**',
  rate: `${BUDGET}/h`,
  algorithm: 'fixed-window',
  align: 'caller',
  cost: { reserve: 10, actual },
})
// `when` has the gateway read each body before the prompt's estimate does.
const limits = {
  input: { ...limit('tokens.input'), when: { 'body.model': '*' } },
  output: limit('body.usage.completion_tokens'),
}

/** The ways in which a handler can stream, chosen by the name of the model. */
const SENDERS = {
  node: (reply, events) => reply.headers(EVENTS).send(Readable.from(events)),
  web: (reply, events) => reply.send(new Response(ReadableStream.from(events), { headers: EVENTS })),
  raw: (reply, events) => void Readable.from(events).pipe(reply.hijack().raw.writeHead(200, EVENTS)),
}

/** A stand-in for OpenAI. A request with `user: 'leaves'` gets nothing after its `finish_reason`. */
function addModel(app) {
  const stream = (reply, { model, user }, events, last) =>
    SENDERS[model](
      reply,
      (async function* () {
        for (const event of events) yield Buffer.from(`data: ${JSON.stringify(event)}\n\n`)
        if (user === 'leaves') await new Promise((resolve) => reply.raw.once('close', resolve))
        else yield Buffer.from(`${last ? `data: ${JSON.stringify(last)}\n\n` : ''}data: [DONE]\n\n`)
      })(),
    )
  const words = answer.text.split(/(?= )/)
  app.post('/v1/chat/completions', ({ body }, reply) => {
    const usage = { prompt_tokens: INPUT, completion_tokens: OUTPUT, total_tokens: INPUT + OUTPUT }
    if (body.model === 'broken') return reply.code(500).send({ error: { message: 'planted' } })
    if (!body.stream) return { choices: [{ message: { content: answer.text }, finish_reason: 'stop' }], usage }
    const choices = [...words.map((content) => ({ delta: { content } })), { delta: {}, finish_reason: 'stop' }]
    const events = choices.map((choice) => ({ choices: [choice] }))
    return stream(reply, body, events, body.stream_options?.include_usage && { choices: [], usage })
  })
  app.post('/v1/responses', ({ body }, reply) => {
    const events = words.map((delta) => ({ type: 'response.output_text.delta', delta }))
    const response = { usage: { input_tokens: INPUT, output_tokens: OUTPUT } }
    return stream(reply, body, events, { type: 'response.completed', response })
  })
}

async function start(isOwn) {
  vi.stubEnv('XDG_STATE_HOME', folderWith({}))
  const app = Fastify({ forceCloseConnections: true })
  onTestFinished(() => app.close())
  if (isOwn) await app.register(spillway, { policy: { limits }, admin: '127.0.0.1:0' })
  addModel(app)
  const url = await app.listen({ host: '127.0.0.1', port: 0 })
  return isOwn ? { url, adminUrl: app.spillway.adminUrl } : gatewayWith(JSON.stringify({ upstream: url, limits }))
}

test.each([
  ['forwarded', false],
  ["to a service's own routes", true],
])("calls from OpenAI's SDK pay for what they used, %s", async (_, isOwn) => {
  const { url, adminUrl } = await start(isOwn)
  const client = new OpenAI({ baseURL: `${url}/v1`, apiKey: 'none', maxRetries: 0 })
  const input = question.text.repeat(REPEATS)
  const chat = (more) =>
    client.chat.completions.create({ model: 'node', messages: [{ role: 'user', content: input }], ...more })
  const read = async (stream, leaves = false) => {
    let text = ''
    for await (const event of await stream) {
      text += event.delta ?? event.choices?.[0]?.delta.content ?? ''
      if (leaves && event.choices[0].finish_reason) break
    }
    expect(text).toBe(answer.text)
  }
  /** Read from the fields of a call that fails, which must itself cost nothing. */
  const totals = async () => {
    const { headers } = await chat({ model: 'broken', messages: [] }).catch((error) => error)
    const left = (name) => Number(new RegExp(`"${name}";r=(\\d+)`).exec(headers.get('ratelimit'))[1])
    return [-left('input'), -left('output'), await readMetric(adminUrl, 'spillway_estimated_costs_total')]
  }
  const expectCost = async (call, cost) => {
    const before = await totals()
    await call()
    await eventually(async () => (await totals()).map((total, at) => total - before[at])).toEqual(cost)
  }
  const [exact, estimated] = [
    [INPUT, OUTPUT, 0],
    [near(INPUT), near(OUTPUT), 2],
  ]
  const withUsage = { stream: true, stream_options: { include_usage: true } }

  await expectCost(() => chat({}), exact)
  await expectCost(() => read(client.responses.create({ model: 'node', input, stream: true })), exact)
  for (const model of isOwn ? Object.keys(SENDERS) : ['node']) {
    await expectCost(() => read(chat({ model, ...withUsage })), exact)
    await expectCost(() => read(chat({ model, stream: true })), estimated)
    await expectCost(() => read(chat({ model, ...withUsage, user: 'leaves' }), true), estimated)
  }
  await expectCost(() => expect(chat({ model: 'broken' })).rejects.toThrow('500 planted'), [0, 0, 0])
})
