/**
 * A trial asks whether the upstream is full or merely slow: it samples calls `before` a cut in the limit, lets the
 * excess `drain`, samples `during` the cut, waits to `compare` the two, and has every gateway `learn` the result.
 */
export const PHASES = ['watch', 'before', 'drain', 'during', 'compare', 'learn'] as const
export type Phase = (typeof PHASES)[number]

/** What a trial showed about its samples. */
export const LESSONS = [
  'nothing',
  /** The cut went below the knee, so the calls sent during it met no queue. */
  'unqueued',
  /** The same, and their latency shows that the baselines are wrong. */
  'changed',
  /** The cut did not help latency, so neither sample met a queue. */
  'slower',
  /** The cut did not stop the 503s, so they are not caused by load. */
  'faulty',
] as const
export type Lesson = (typeof LESSONS)[number]

/** What one gateway decides for an upstream, and all gateways follow. */
export interface Plan {
  /** Changes whenever the gateways must start counting afresh. */
  readonly step: number
  readonly phase: Phase
  readonly lesson: Lesson
  /** For the whole fleet. Infinity while nothing speaks against the upstream. */
  readonly limit: number
  /** The limit outside a trial's cut. */
  readonly steadyLimit: number
  /** The most that the upstream takes without answering 503, or Infinity. */
  readonly ceiling: number
}

/** The policy's bounds on a limit. */
export interface Bounds {
  readonly min: number
  readonly max: number
}

export function clamp(slots: number, { min, max }: Bounds): number {
  return Math.min(max, Math.max(min, slots))
}

/** A limit that holds nothing back is dropped after this long. */
export const MEMORY_MS = 60_000

export const OPEN_PLAN: Plan = {
  step: 0,
  phase: 'watch',
  lesson: 'nothing',
  limit: Infinity,
  steadyLimit: Infinity,
  ceiling: Infinity,
}

/** What a gateway measures. Every field adds up across the fleet. */
export const EMPTY_READING = {
  /** Calls that hold a slot now. */
  inFlight: 0,
  /** Calls so far overtaken by later ones that they are stuck, not queued. They hold no slot. */
  stuck: 0,
  /** Calls in flight that are not yet older than their unloaded latency. */
  young: 0,
  /** Answers a millisecond × their unloaded latency: under saturation, the upstream's number of workers. */
  useful: 0,
  /** The part of `useful` that was answered, and not abandoned, stuck or failed. */
  answeredUseful: 0,
  /** The part of it that was answered with no sign of a queue, over about the last latency only. */
  promptUseful: 0,
  /** The same calls as `useful` at their real latency. Their ratio is the inflation of latency. */
  busy: 0,
  /** The recent peak of `useful`. */
  peakUseful: 0,
  answersPerMs: 0,
  /** Sums over endpoints of their `answeredUseful` × unloaded latency, and × the variance of its logarithm. */
  weightedMs: 0,
  weightedVariance: 0,
  /** 1 if the limit has just held back a request. */
  bound: 0,
  /** 1 if one has just been shed. */
  refused: 0,
  /** 1 if the gateway's own event loop is adding to the latency that it measures. */
  late: 0,
  /** Calls answered, and given up on, within about the last latency. */
  recentAnswered: 0,
  recentLost: 0,

  // Since the plan's step began.
  stepSent: 0,
  /** The sum of their unloaded latencies. */
  stepWorkMs: 0,
  stepAnswered: 0,
  stepRejected: 0,
  /** The 503s that would be usual for these calls. */
  stepUsualRejected: 0,
  stepMeanInFlight: 0,

  // A trial's two samples, compared endpoint by endpoint so that a change of mix does not show.
  /** 1 while the samples are too incomplete to compare. */
  trialPending: 0,
  /** The fall in log latency is `trialFall` ÷ `trialWeight`, and its error is √`trialVariance` ÷ `trialWeight`. */
  trialWeight: 0,
  trialFall: 0,
  trialVariance: 0,
  /** The same for how far the calls during the cut are below their baselines. */
  shiftWeight: 0,
  shiftFall: 0,
  shiftVariance: 0,
  /** The 503s during the cut, and how many there would have been at the rate before it. */
  trialRejected: 0,
  trialExpectedRejected: 0,
}

export type Reading = typeof EMPTY_READING

const FIELDS = Object.keys(EMPTY_READING) as (keyof Reading)[]

/** What a gateway tells the fleet about one upstream. */
export interface Report {
  /** The step of the plan that it follows. */
  readonly step: number
  readonly reading: Reading
  /** The slots that each class could use, by rank. */
  readonly demand: readonly number[]
}

export function sumReadings(reports: readonly Report[]): Reading {
  const total = { ...EMPTY_READING }
  for (const { reading } of reports) for (const field of FIELDS) total[field] += reading[field]
  return total
}

/**
 * The unloaded latency of the typical call in flight, or 0 when none has been answered. It is weighted by time and not
 * by count, because a few slow calls fill more slots than many fast ones.
 */
export function unloadedMs({ weightedMs, answeredUseful }: Reading): number {
  return answeredUseful > 0 ? weightedMs / answeredUseful : 0
}

/** The variance of that call's log latency. */
export function varianceLog({ weightedVariance, answeredUseful }: Reading): number {
  return answeredUseful > 0 ? weightedVariance / answeredUseful : 0
}

/** How long it takes to see enough answers to know the throughput within about a tenth. */
export function windowMs(reading: Reading): number {
  const latencyMs = unloadedMs(reading)
  const answers = 16 + 120 * Math.min(2, varianceLog(reading))
  const latencies = answers / Math.max(reading.useful, reading.young, 1)
  return Math.max(100, latencyMs * Math.min(30, Math.max(1, latencies)))
}

/**
 * The number in flight past which an open upstream is suspected of queueing: three times what its throughput
 * explains, and a quarter more than the calls that are too young to be late. The rest covers chance at low concurrency;
 * for one gateway's own reading, it is divided among the `gateways`.
 */
export function suspectAbove({ peakUseful, young }: Reading, gateways = 1): number {
  return Math.max(3 * peakUseful, 1.25 * young) + 2 + 6 / gateways
}
