import { seededRandom } from '../../../test/support/random.ts'
import { sum } from '../../harness/statistics.ts'
import type { Checked } from '../checks.ts'
import type { Scenario, Stream } from '../scenario.ts'
import { interactive } from '../scenarios/parts.ts'
import { LOAD_STORIES } from './load-stories.ts'
import { describeScale, drawScale, splitWorkers } from './scale.ts'
import { Stage, type Story } from './stage.ts'
import { SYSTEM_STORIES } from './system-stories.ts'

const STORIES = Object.entries({ ...LOAD_STORIES, ...SYSTEM_STORIES })
export const STORY_COUNT = STORIES.length

/** A story with fewer calls runs on for longer, so that its percentages mean something. */
const MIN_CALLS = 20_000
/** One with more is told faster, but at most twice as fast. If that is not enough, another scale is drawn. */
const MAX_CALLS = 100_000
const MIN_PACE = 0.5
/** Small, slow services need hours to make enough calls, and every gateway's timers run all that time. */
const MAX_GATEWAY_SECONDS = 20_000
const MAX_REPLICAS = 8
/** The mean wait of a long poll. */
const POLL_BEATS = 20

/** Consecutive seeds take the stories in turn, each at a scale of its own. */
export function generate(seed: number): Checked {
  const random = seededRandom(seed)
  const [title, story] = STORIES[seed % STORY_COUNT] as [string, Story]
  for (;;) {
    const scale = { ...drawScale(random), ...story.needs }
    const draft = (pace: number, length: number): Checked =>
      compose(title, story, new Stage(story, scale, pace, length))
    const calls = expectedCalls(draft(1, 1))
    const pace = Math.min(1, MAX_CALLS / calls)
    const scenario = draft(pace, Math.max(1, MIN_CALLS / calls))
    const affordable = pace >= MIN_PACE && scenario.seconds * scale.gateways <= MAX_GATEWAY_SECONDS
    if (affordable && (scenario.replicas?.length ?? 1) <= MAX_REPLICAS) return scenario
  }
}

function compose(title: string, story: Story, stage: Stage): Checked {
  const { scale, seconds, timeoutMs, serviceMs } = stage
  const { workers, sigma, discipline, gateways, unlisted } = scale
  const { service, spareReplica, traffic, ...told } = story.tell(stage)
  const sizes = [...(spareReplica ? [Math.round(workers / scale.replicas)] : []), ...splitWorkers(scale)]
  const pollMs = 1000 * stage.at(POLL_BEATS)
  const polls = {
    ...interactive,
    rps: stage.capacityRps / 10,
    route: 'poll',
    group: 'poller',
    timeoutMs: 2 * pollMs + timeoutMs,
  }
  return {
    ...told,
    about: `${title}: ${describeScale(scale)}`,
    seconds,
    timeoutMs,
    gateways,
    unlisted,
    service: { workers, serviceMs, sigma, discipline, ...(scale.polls && { pollMs: { poll: pollMs } }), ...service },
    replicas: sizes.length > 1 ? sizes.map((size): { workers: number } => ({ workers: size })) : undefined,
    traffic: scale.polls ? [...traffic, polls] : traffic,
  }
}

function expectedCalls({ traffic, seconds }: Scenario): number {
  const callsOf = (stream: Stream): number => {
    if (!('rps' in stream)) return 'burst' in stream ? stream.burst : 0
    const { rps, from = 0, to = seconds, shape, steps = 1 } = stream
    return rps * steps * (to - from) * (shape ? (1 + shape.low) / 2 : 1)
  }
  return sum(traffic.map(callsOf))
}
