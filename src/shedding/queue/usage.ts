import { LRUCache } from 'lru-cache'
import { FAIRNESS } from '../tuning.ts'

/** Level 0 is for callers in the middle of a visit. The rest go by usage, and two levels up is twice as much. */
export const LEVELS = 30
export const MID_VISIT = 0

interface Caller {
  used: number
  usedAtMs: number
  visitStartedMs: number
  visitRequests: number
  seenAtMs: number
}

/** How much work each caller has had lately, which decides who goes first within a class. */
export class Usage {
  // Bounded by size rather than `max`, which would allocate all its room at once.
  readonly #callers = new LRUCache<string, Caller>({ maxSize: FAIRNESS.maxCallers, sizeCalculation: (): number => 1 })
  /** Makes levels independent of the unit of work. */
  #meanWork = 0
  #charges = 0

  get size(): number {
    return this.#callers.size
  }

  /** Where the caller would stand with this work added. Lower goes first. */
  level(callerId: string, work: number, nowMs: number): number {
    const caller = this.#callers.get(callerId)
    const used = caller ? faded(caller, nowMs) : 0
    const requests = (work + used) / (this.#meanWork || work)
    if (caller && used > 0 && requests <= FAIRNESS.visitRequests && isMidVisit(caller, nowMs)) return MID_VISIT
    return Math.min(LEVELS - 1, 1 + Math.floor(2 * Math.log2(1 + requests / FAIRNESS.equalRequests)))
  }

  charge(callerId: string, work: number, nowMs: number, requests = 1): void {
    let caller = this.#callers.get(callerId)
    if (!caller) {
      caller = { used: 0, usedAtMs: nowMs, visitStartedMs: nowMs, visitRequests: 0, seenAtMs: nowMs }
      this.#callers.set(callerId, caller)
    }
    add(caller, work, nowMs)
    countRequests(caller, requests, nowMs)
    this.#meanWork += (work / requests - this.#meanWork) / Math.min(FAIRNESS.meanWorkCharges, ++this.#charges)
  }

  /** Refused requests use up a visit too, or a client that never stops would start a new one each time it got in. */
  countRefusal(callerId: string, work: number, nowMs: number): void {
    const caller = this.#callers.peek(callerId)
    if (!caller) return
    countRequests(caller, 1, nowMs)
    add(caller, FAIRNESS.refusedShare * work, nowMs)
  }

  refund(callerId: string, work: number, nowMs: number): void {
    const caller = this.#callers.peek(callerId)
    if (caller) add(caller, -work, nowMs)
  }
}

function isMidVisit({ visitRequests, visitStartedMs, seenAtMs }: Caller, nowMs: number): boolean {
  if (nowMs - seenAtMs > FAIRNESS.visitGapMs) return false
  return visitRequests < FAIRNESS.visitRequests && nowMs - visitStartedMs < FAIRNESS.visitMs
}

function countRequests(caller: Caller, requests: number, nowMs: number): void {
  if (nowMs - caller.seenAtMs > FAIRNESS.visitGapMs) {
    caller.visitStartedMs = nowMs
    caller.visitRequests = 0
  }
  caller.visitRequests += requests
  caller.seenAtMs = nowMs
}

function add(caller: Caller, work: number, nowMs: number): void {
  caller.used = Math.max(0, faded(caller, nowMs) + work)
  caller.usedAtMs = nowMs
}

function faded({ used, usedAtMs }: Caller, nowMs: number): number {
  return used * 2 ** ((usedAtMs - nowMs) / FAIRNESS.halfLifeMs)
}
