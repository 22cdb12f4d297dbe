// How the `probing` state begins and ends.
import { clamp } from '../average.ts'
import { mayBeCached } from '../measure/baseline.ts'
import type { Reading } from '../measure/reading.ts'
import type { RouteStats } from '../measure/route-stats.ts'
import type { ThroughputWindow } from '../measure/throughput-window.ts'
import type { Reason } from '../status.ts'
import { LIMIT, PROBE } from '../tuning.ts'
import { Capacity } from './capacity.ts'
import { acceptRejections, learnFromProbe, narrowSpreads, raiseUnprobed } from './corrections.ts'
import { Pacer } from './pacer.ts'
import { priorLatencyOf } from './prior-latency.ts'
import { Probe, type ProbeResult } from './probe.ts'
import { RejectionCap } from './rejection-cap.ts'
import type { Probing, State } from './state.ts'

interface Probed {
  readonly routes: ReadonlySet<RouteStats>
  readonly capacity: Capacity | undefined
  readonly reading: Reading
}

export function startProbing(probed: Probed, before: ThroughputWindow, reason: Reason, nowMs: number): Probing {
  const { routes, capacity, reading } = probed
  const inFlight = before.meanInFlight
  const rejected = reason === 'calls-refused' ? before.rejectedShare : 0
  const cut = firstCut(capacity, before, rejected)
  // A service that has only turned slow looks the same as a full one, and each cut harms it.
  const inDoubt = rejected === 0 && !hasStreams(routes)
  // Latency that a limit has kept level is known from the answers so far. Otherwise they lag behind it.
  const level = capacity !== undefined && before.crowding <= LIMIT.slowdown
  const stretched = !capacity && isStretched(before, reading)
  const prior = inDoubt && !level ? priorLatencyOf(routes, before, reading, { cut, stretched, nowMs }) : undefined
  if (!capacity) narrowSpreads(routes, before)
  // Clients give up on earlier calls while the excess drains, and that is no stall.
  if (prior && !capacity) for (const route of routes) route.excuseDrops(nowMs)
  const probe = new Probe(cut, inDoubt && level ? before : prior?.drain, nowMs)
  return {
    name: 'probing',
    probe,
    sinceMs: nowMs,
    before,
    inFlightBefore: inFlight,
    helped: false,
    rejected,
    capacity,
    prior,
  }
}

/** Corrects the routes' baselines by a probe's result, and returns the next state. */
export function afterProbe(
  state: Probing,
  result: ProbeResult,
  routes: ReadonlySet<RouteStats>,
  nowMs: number,
): [State, Reason] {
  const { probe, before, rejected } = state
  const helped = state.helped || result.latency === 'fell'
  if ((result.latency !== 'held' || result.collapsed || result.stillQueued) && !result.confirms && probe.cut > 1) {
    // One slot leaves even a service with one worker idle between calls, so two are tried first.
    const cut = Math.max(Math.floor(PROBE.descent * result.concurrency), Math.min(2, probe.cut - 1))
    const deeper = new Probe(cut, result, nowMs)
    return [{ ...state, probe: deeper, prior: undefined, helped, inFlightBefore: probe.cut }, 'latency-falling']
  }

  const queued = wasQueued(state, result, helped)
  // Lost calls are reported late. A low class with no answer since the queue went would seem to hang.
  if (!state.capacity) for (const route of routes) route.excuseDrops(nowMs)
  learnFromProbe(result, routes, nowMs)
  if (state.capacity && result.confirms) raiseUnprobed(result, routes, before)
  // If the last cut lowered latency, more calls were in flight before it than the service has workers.
  const most = result.latency === 'held' ? before.meanInFlight : state.inFlightBefore
  // The throughput from before the cut, at the latency during it.
  const workers = clamp(before.estimatedWorkers, leastWorkers(state, result), most)
  const cured = rejected > 0 && result.rejected < rejected / 3
  if (rejected > 0 && !cured) acceptRejections(routes, before)
  // A known capacity outlasts a probe that finds no queue, unless faulty calls distorted it or the service has changed.
  const slowed = hasSlowed(result, routes)
  const outdated = rejected > 0 || (slowed && !queued && !helped)
  if (!cured && (state.capacity?.probed ? outdated : !queued))
    return [{ name: 'open', pacer: new Pacer(2 * before.meanInFlight, slowed ? 'slower' : 'prompt') }, 'no-queue']

  // The fall may have been the end of a pause. With the new baselines, a second look can tell.
  if (slowed && !cured && !(state.capacity && queued)) {
    const limit = Math.min(before.meanInFlight, LIMIT.slowdown * workers + 1)
    return [{ name: 'suspected', limit }, 'capacity-changed']
  }

  const capacity = state.capacity ?? new Capacity(workers, nowMs)
  if (rejected > 0) capacity.cap = cured ? new RejectionCap(before.meanInFlight) : undefined
  capacity.confirm(workers, nowMs - state.sinceMs, nowMs)
  return [{ name: 'limited', capacity }, cured ? 'refusals-confirmed' : queued ? 'queue-confirmed' : 'no-queue']
}

function wasQueued({ before, capacity }: Probing, result: ProbeResult, helped: boolean): boolean {
  const { latenciesMs, inflation, variance } = result
  const routes = new Set(latenciesMs.keys())
  if (capacity) return before.queuedBeside(routes, inflation, 0)
  // The answers before a first probe lag behind a growing queue. After a fall, the calls in flight are enough to tell.
  return before.queuedBeside(routes, inflation, variance) || (helped && before.crowding > LIMIT.inflated * inflation)
}

function firstCut(capacity: Capacity | undefined, before: ThroughputWindow, rejected: number): number {
  const { meanInFlight: inFlight, estimatedWorkers: workers } = before
  const unqueued = PROBE.depth * Math.min(workers, inFlight)
  return Math.max(unqueued, (capacity ? PROBE.minKnownShare * (1 - rejected) : PROBE.minShare) * inFlight)
}

/** Whether each call has grown in proportion to its length. A queue adds the same wait to all, and evens them out. */
function isStretched({ crowding, spread }: ThroughputWindow, usual: Reading): boolean {
  // Cache hits pass a queue by, so they keep the spread wide.
  return !mayBeCached(usual) && crowding > PROBE.stretch && PROBE.stretch * spread > usual.spread
}

/** A full model server makes even a lone call wait, so a cut that does not help shows no slowdown. */
function hasStreams(routes: ReadonlySet<RouteStats>): boolean {
  return [...routes].some(({ streams }): boolean => streams)
}

function hasSlowed({ confirms, inflation }: ProbeResult, routes: ReadonlySet<RouteStats>): boolean {
  return !confirms && inflation > LIMIT.slowdown && !hasStreams(routes)
}

/** Throughput understates the workers if the slots were held by a new flood, by calls that hang, or in a slow spell. */
function leastWorkers({ probe, before, capacity }: Probing, { confirms, inflation, latency }: ProbeResult): number {
  if (!confirms) return !capacity && latency === 'held' ? probe.cut : 0
  // The service has at least the workers that it took to answer the probe without delay.
  const shown = probe.cut / Math.max(1, inflation)
  if (!capacity) return shown
  // A full service would have used that many before the cut too. If it did not, that span was no measure of it.
  return capacity.probed && shown > LIMIT.inflated * before.estimatedWorkers ? capacity.workers : 0
}
