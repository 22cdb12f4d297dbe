import { Rate } from './average.ts'
import { Baseline, type Evidence } from './baseline.ts'
import { Batch } from './batch.ts'

/** Faster calls count as taking this long. A queue of a few milliseconds is not worth managing. */
const MIN_UNLOADED_MS = 5
const BATCH_COUNT = 16
/** A first batch closes once this many more are in flight, so that no queue has formed behind its own calls. */
const FIRST_BATCH_LOAD = 8
const BATCH_MS = 250
/** A batch is learnt from once this share of it has been answered. The rest count at their age. */
const COMPLETE_SHARE = 0.9
const MAX_CLOSED_BATCHES = 32
/** How far each answer moves the recent latency. */
const RECENT_WEIGHT = 0.15
/** A service that shares its CPUs still answers some calls promptly under overload, but fewer than this. */
const PASSING_SHARE = 0.3
/** After this many 503s in a row an endpoint is broken, and its 503s say nothing about load. */
const BROKEN_STREAK = 20

/** One endpoint in one class. Classes are kept apart because shedding changes their mix. */
export class Profile {
  readonly baseline = new Baseline()
  readonly answers = new Rate()
  /** The baseline's mean, or 0 while there is none. */
  unloadedMs = 0
  /** The mean logarithm of the latest latencies, queueing included. */
  recentLog = 0
  answeredMs = -Infinity
  /** Calls given up on since the last answer. */
  lostStreak = 0
  lostMs = -Infinity
  rejectedStreak = 0
  /** The share of the latest answers that were prompt, and when the newest of those was sent. */
  #promptShare = 1
  #promptSentMs = -Infinity
  #batch: Batch | undefined
  /** Batches that take no more calls, and wait for enough of theirs to end. */
  readonly #closed = new Map<Batch, Evidence>()

  get broken(): boolean {
    return this.rejectedStreak >= BROKEN_STREAK
  }

  get idle(): boolean {
    return this.#closed.size === 0 && !this.#batch?.outstanding && this.answers.perMs * (this.unloadedMs || 1) < 1e-4
  }

  /** Adds a call to the open batch. `load` is the number in flight. */
  begin(load: number, nowMs: number): Batch {
    const first = this.baseline.count === 0 && this.#closed.size === 0
    if (first && this.#batch && load >= this.#batch.firstLoad + FIRST_BATCH_LOAD) this.study(this.close())
    this.#batch ??= new Batch(nowMs, load)
    this.#batch.begin(nowMs, load)
    return this.#batch
  }

  answered(log: number, nowMs: number): void {
    this.answeredMs = nowMs
    this.recentLog += this.recentLog === 0 ? log : RECENT_WEIGHT * (log - this.recentLog)
    this.rejectedStreak = 0
  }

  countPromptness(prompt: boolean, sentMs: number): void {
    this.#promptShare += RECENT_WEIGHT * (Number(prompt) - this.#promptShare)
    if (prompt) this.#promptSentMs = Math.max(this.#promptSentMs, sentMs)
  }

  /** Whether later calls are coming back promptly. One from then is late by itself, as when it waits for a connection. */
  hasPromptlyPassed(sentMs: number): boolean {
    return this.#promptSentMs > sentMs && this.#promptShare > PASSING_SHARE
  }

  /** Ends the open batch and hands it over. */
  close(): Batch | undefined {
    const batch = this.#batch
    this.#batch = undefined
    return batch
  }

  /** Learns from a batch once enough of it has ended. */
  study(batch: Batch | undefined, evidence: Evidence = 'calm'): void {
    if (batch && this.#closed.size < MAX_CLOSED_BATCHES) this.#closed.set(batch, evidence)
  }

  closeBatchIfDue(nowMs: number): void {
    const batch = this.#batch
    if (!batch) return
    const early = this.baseline.count < BATCH_COUNT && this.#closed.size === 0 && batch.answered > 0
    const full = batch.sent >= BATCH_COUNT && nowMs - batch.openedMs >= Math.max(BATCH_MS, this.unloadedMs)
    if (early || full) this.study(this.close())
  }

  /** `suspect` says that the upstream may be queueing, which taints every batch not yet learnt from. */
  learn(suspect: boolean, nowMs: number): void {
    if (this.#batch) this.#batch.suspect ||= suspect
    let atLeastMs = 0
    for (const [batch, evidence] of this.#closed) {
      batch.suspect ||= suspect
      const complete = batch.answeredShare >= COMPLETE_SHARE
      if (complete) this.baseline.learn(batch, evidence === 'calm' && batch.suspect ? 'suspect' : evidence, nowMs)
      if (complete || batch.outstanding === 0) this.#closed.delete(batch)
      else if (evidence === 'slower') atLeastMs = Math.max(atLeastMs, batch.latencies(nowMs).meanMs)
    }
    if (this.baseline.count > 0) this.unloadedMs = Math.max(MIN_UNLOADED_MS, this.baseline.meanMs, atLeastMs)
  }
}
