import { Rate } from './average.ts'
import { Baseline, type Evidence } from './baseline.ts'
import { Batch } from './batch.ts'

/** Faster calls count as taking this long. A queue of a few milliseconds is not worth managing. */
const MIN_UNLOADED_MS = 5
const BATCH_COUNT = 16
const BATCH_MS = 250
/** A batch is learnt from once this share of it has been answered. The rest count at their age. */
const COMPLETE_SHARE = 0.9
const MAX_CLOSED_BATCHES = 32
/** How far each answer moves the recent latency. */
const RECENT_WEIGHT = 0.15
/** After this many 503s in a row an endpoint is broken, and its 503s say nothing about load. */
const BROKEN_STREAK = 20

/** One endpoint in one class. Classes are kept apart because shedding changes their mix. */
export class Profile {
  readonly endpoint: string
  readonly baseline = new Baseline()
  readonly answers = new Rate()
  /** The batch that new calls join. */
  batch: Batch
  /** The baseline's mean, or 0 while there is none. */
  unloadedMs = 0
  /** The mean logarithm of the latest latencies, queueing included. */
  recentLog = 0
  /** Calls given up on since the last answer. */
  lostStreak = 0
  rejectedStreak = 0
  readonly #closed = new Map<Batch, Evidence>()

  constructor(endpoint: string, nowMs: number) {
    this.endpoint = endpoint
    this.batch = new Batch(nowMs)
  }

  get broken(): boolean {
    return this.rejectedStreak >= BROKEN_STREAK
  }

  get idle(): boolean {
    return this.#closed.size === 0 && this.batch.outstanding === 0 && this.answers.perMs * this.unloadedMs < 1e-4
  }

  answered(log: number): void {
    this.recentLog += this.recentLog === 0 ? log : RECENT_WEIGHT * (log - this.recentLog)
    this.lostStreak = 0
    this.rejectedStreak = 0
  }

  /** Starts a new batch and returns the old one. */
  rotate(nowMs: number): Batch {
    const { batch } = this
    this.batch = new Batch(nowMs)
    return batch
  }

  /** Learns from a batch once enough of it has ended. */
  study(batch: Batch, evidence: Evidence = batch.suspect ? 'suspect' : 'calm'): void {
    if (batch.sent > 0 && this.#closed.size < MAX_CLOSED_BATCHES) this.#closed.set(batch, evidence)
  }

  /** Closes the current batch if it is large enough. The first closes early, before a queue has had time to form. */
  closeBatchIfDue(nowMs: number): void {
    const { batch } = this
    const first = this.baseline.count < BATCH_COUNT && this.#closed.size === 0 && batch.answered > 0
    const full = batch.sent >= BATCH_COUNT && nowMs - batch.openedMs >= Math.max(BATCH_MS, this.unloadedMs)
    if (first || full) this.study(this.rotate(nowMs))
  }

  learn(nowMs: number): void {
    let atLeastMs = 0
    for (const [batch, evidence] of this.#closed) {
      if (batch.answeredShare >= COMPLETE_SHARE) {
        this.baseline.learn(batch, evidence, nowMs)
        this.baseline.rejectedShare = Math.min(
          this.baseline.rejectedShare,
          batch.rejected > 0 ? 1 : this.baseline.rejectedShare / 2,
        )
        this.#closed.delete(batch)
      } else if (batch.outstanding === 0) this.#closed.delete(batch)
      else if (evidence === 'slower') atLeastMs = Math.max(atLeastMs, batch.latencies(nowMs).meanMs)
    }
    if (this.baseline.count > 0) this.unloadedMs = Math.max(MIN_UNLOADED_MS, this.baseline.meanMs, atLeastMs)
  }
}
