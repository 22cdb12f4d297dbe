import type { Request, Scenario, Stream } from './simulate.ts'

/** A figure of the requests sent between two times, and the range that it must be in. */
export interface Check {
  name: string
  measure(requests: Request[]): number
  min: number
  max: number
}

export type Checked = Scenario & { checks: Check[] }

type Span = [from: number, to: number]

function check(label: string, [from, to]: Span, only: Partial<Stream>, measure, range): Check {
  const wanted = Object.entries(only)
  const chosen = ({ atMs, stream }: Request) =>
    atMs >= from * 1000 && atMs < to * 1000 && wanted.every(([field, value]) => stream[field] === value)
  const name = `${label} of ${Object.values(only).join(' ') || 'all'}, ${from.toFixed(0)}–${to.toFixed(0)} s`
  return { name, measure: (requests) => measure(requests.filter(chosen)), min: 0, max: Infinity, ...range }
}

const isServed = (request: Request) => request.result === 'served'
const percent = (test) => (requests: Request[]) => (100 * requests.filter(test).length) / requests.length
const quantileMs = (requests: Request[], rank: number) =>
  Float64Array.from(requests, (request) => request.latencyMs).sort()[Math.ceil(rank * requests.length) - 1]

export const served = (span: Span, only: Partial<Stream>, min: number, max = 100) =>
  check('% served', span, only, percent(isServed), { min, max })

export const shedAtMost = (span: Span, only: Partial<Stream>, max: number) =>
  check(
    '% shed',
    span,
    only,
    percent((request) => request.result === 'shed'),
    { max },
  )

export const wouldShed = (span: Span, only: Partial<Stream>, min: number, max: number) =>
  check(
    '% reported',
    span,
    only,
    percent((request) => request.wouldShed),
    { min, max },
  )

export const goodput = (span: Span, capacityRps: number, min: number) =>
  check('% goodput', span, {}, (all) => (100 * all.filter(isServed).length) / (span[1] - span[0]) / capacityRps, {
    min,
  })

export const latencyMs = (span: Span, only: Partial<Stream>, rank: number, max: number) =>
  check(`p${100 * rank} ms`, span, only, (all) => quantileMs(all.filter(isServed), rank), { max })

export const refusalMs = (span: Span, max: number) =>
  check(
    'median refusal ms',
    span,
    {},
    (all) =>
      quantileMs(
        all.filter((request) => !isServed(request)),
        0.5,
      ),
    { max },
  )

/** One line for each check that does not hold. */
export function shortfalls(checks: Check[], requests: Request[]): string[] {
  return checks.flatMap(({ name, measure, min, max }) => {
    const value = measure(requests)
    return value >= min && value <= max ? [] : `${name}: ${value?.toFixed(2)}, not ${min.toFixed(1)}–${max.toFixed(1)}`
  })
}
