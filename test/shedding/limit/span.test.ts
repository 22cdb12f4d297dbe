import { expect, test } from 'vitest'
import { Span } from '../../../src/shedding/limit/span.ts'
import { LIMIT, SPAN } from '../../../src/shedding/tuning.ts'

const WINDOW_MS = 200

/** Measures a full limit. `workersAt` gives the service's work under a span. Returns the spans seen. */
function watch(span, slowReplicasMs, workersAt, [fromMs, untilMs]) {
  const spans = []
  for (let nowMs = fromMs; nowMs < untilMs; nowMs += WINDOW_MS) {
    const window = { throttled: true, elapsedMs: WINDOW_MS, estimatedWorkers: workersAt(span.ms) }
    span.update(window, slowReplicasMs, nowMs)
    if (spans.at(-1) !== span.ms) spans.push(span.ms)
  }
  return spans
}

const full = () => 10
const roomy = (ms) => (ms > SPAN.minMs ? 15 : 10)

test.each([
  ['alike', undefined, roomy, [10]],
  ['uneven and full', 250, full, [10, 300, 10]],
  ['uneven, with room on the slower ones', 250, roomy, [10, 300]],
])('a trial before replicas that are %s', (_, slowReplicasMs, workersAt, spans) => {
  expect(watch(new Span(), slowReplicasMs, workersAt, [0, LIMIT.memoryMs])).toEqual(spans)
})

test('a trial ends at once when the slower replicas start to queue', () => {
  const span = new Span()
  watch(span, 250, roomy, [0, SPAN.windows * WINDOW_MS])
  expect(span.ms).toBe(300)
  expect(watch(span, 500, roomy, [800, 1000])).toEqual([10])
})

test('a wide span ends within two minutes of the replicas becoming alike', () => {
  const span = new Span()
  watch(span, 250, roomy, [0, 5000])
  expect(watch(span, undefined, full, [5000, 2 * LIMIT.memoryMs])).toEqual([300, 10])
})
