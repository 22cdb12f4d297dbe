import { mkdtempSync, rmSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { onTestFinished } from 'vitest'
import { Classifier } from '../../src/engine/classify/classify.ts'
import { finalCost } from '../../src/engine/settlement.ts'
import { usageRecordFor } from '../../src/engine/usage/usage-record.ts'
import { PolicyError } from '../../src/policy/errors.ts'
import { parsePolicy } from '../../src/policy/load.ts'
import { MemoryStore } from '../../src/quota/memory-store.ts'
import { VirtualClock } from '../../src/virtual-clock.ts'

export const UPSTREAM = 'upstream: http://127.0.0.1:3000\n'
export const START = Date.UTC(2030, 0, 31, 12, 1)

/** A policy from everything but its `upstream` line, which goes first. */
export const policyOf = (text, env = {}, path = 'p.yaml') => parsePolicy(UPSTREAM + text, path, env)

/** The lines of the error that loading gives. */
export function errorsFrom(load) {
  try {
    load()
  } catch (error) {
    if (error instanceof PolicyError) return error.message.split('\n')
    throw error
  }
  return []
}

export const errorsOf = (text, env = {}, path = 'p.yaml') => errorsFrom(() => policyOf(text, env, path))

/** A temporary folder with these files. Returns a function from a name to its path. */
export function folderWith(files) {
  const folder = mkdtempSync(join(tmpdir(), 'spillway-policy-'))
  onTestFinished(() => rmSync(folder, { recursive: true }))
  for (const [name, content] of Object.entries(files)) writeFileSync(join(folder, name), content)
  return (name) => join(folder, name)
}

/** A real classifier and memory store on a virtual clock. A request is written as `GET /path`. */
export function enforce(policy, { clock = new VirtualClock(START), previous = undefined } = {}) {
  const logs = []
  const record = (fields, message) => logs.push({ ...fields, message })
  const compiled = typeof policy === 'string' ? policyOf(policy) : policy
  const classifier = new Classifier(compiled, { clock, log: { info: record, warn: record, error: record } }, previous)
  onTestFinished(() => classifier.close())
  const store = new MemoryStore(clock)

  const classify = (request, headers = {}, peer = '192.0.2.1') => {
    const [method, ...target] = request.split(' ')
    return classifier.classify({ method, target: target.join(' '), headers, peer })
  }

  /** `ok`, or the names of the limits that refused. `response` settles the charges; null leaves it in flight. */
  const send = async (request, headers = {}, { peer = undefined, response = {}, body = '' } = {}) => {
    const head = await classify(request, headers, peer)
    const { charges, denials } = (await head.unread?.withBody(Buffer.from(body))) ?? head
    if (denials.length > 0) return `denied by ${denials.map(({ name }) => name)}`
    const verdict = store.charge(charges)
    if (verdict.kind !== 'granted') {
      return [...new Set(charges.filter((_, i) => verdict.balances[i]?.exceeded).map(({ rule }) => rule.name))].join()
    }
    if (response !== null) verdict.settle(finalCosts(charges, response))
    return 'ok'
  }

  /** Sends until one is refused. Returns how many passed and what refused. */
  const exhaust = async (request, headers = {}, { everyMs = 0, ...options } = {}) => {
    for (let passed = 0; passed < 20_000; passed++) {
      const outcome = await send(typeof request === 'function' ? request(passed) : request, headers, options)
      if (outcome !== 'ok') return [passed, outcome]
      clock.advance(everyMs)
    }
    throw new Error('nothing was refused')
  }

  return { classifier, clock, logs, classify, send, exhaust }
}

/** What a response with this status, duration and JSON body makes of the charges. */
function finalCosts(charges, { status = 200, seconds = 0, body = {} }) {
  const record = usageRecordFor({ charges }, { estimated() {} })
  if (!record) return undefined
  record.sawHead(status, {})
  record.sawChunk(Buffer.from(JSON.stringify(body)))
  record.finish(true, () => {})
  const actual = (source) => (source.from === 'seconds' ? seconds : record.actual(source))
  return charges.map((charge) => finalCost(charge, { status, complete: true, actual }))
}
