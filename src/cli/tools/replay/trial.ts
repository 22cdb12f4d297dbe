import type { Clock } from '../../../clock.ts'
import { Admission } from '../../../engine/admission.ts'
import { AdmissionController } from '../../../engine/admission-controller.ts'
import { Classifier } from '../../../engine/classify/classify.ts'
import { ranHandler } from '../../../engine/preflight-answer.ts'
import type { Classified, Malformed, RequestFacts } from '../../../engine/request.ts'
import type { Usage } from '../../../engine/settlement.ts'
import { headerValue } from '../../../identity/headers.ts'
import type { ActualCost, Policy, Rule } from '../../../policy/model.ts'
import { MemoryStore } from '../../../quota/memory-store.ts'
import { type Admitter, type Permit, UNLIMITED } from '../../../shedding/work.ts'
import { withoutFetching } from '../offline.ts'
import { CallerTally } from './caller-tally.ts'
import type { Entry } from './entry.ts'
import { LoggedUsers } from './logged-users.ts'
import { callerUnder, loggedCost } from './own-format.ts'
import type { LimitOutcome, Outcomes } from './report.ts'

/** What the classifier would log, the report has among its gaps. */
const ignore = (): void => {}
const SILENT = { info: ignore, warn: ignore, error: ignore }

const NO_SHEDDING: Admitter = {
  screen: (): undefined => undefined,
  acquire: (): Permit => UNLIMITED,
  pickReplica(): never {
    throw new Error('A replay calls no upstream')
  },
}

/** One policy's quotas, meeting a log's requests in time order through the gateway's own classifier and admission. */
export class Trial {
  readonly #policy: Policy
  readonly #clock: Clock
  readonly #users: LoggedUsers | undefined
  readonly #classifier: Classifier
  readonly #controller: AdmissionController
  readonly #limits = new Map<string, LimitOutcome>()
  readonly #callers = new CallerTally()
  readonly #totals = { admitted: 0, refused: 0, malformed: 0, shadowRefused: 0, delayed: 0, unmatched: 0 }

  constructor(policy: Policy, clock: Clock, byUser: boolean) {
    this.#policy = policy
    this.#clock = clock
    this.#users = byUser ? new LoggedUsers(policy) : undefined
    const offline = withoutFetching(this.#users?.policy ?? policy, (): boolean => false)
    this.#classifier = new Classifier(offline, { clock, log: SILENT })
    this.#controller = new AdmissionController(NO_SHEDDING, new MemoryStore(clock), { clock, random: Math.random })
    for (const { name, line, shadow } of policy.limits) {
      this.#limits.set(name, { name, line: line ?? null, shadow, requests: 0, refused: 0 })
    }
  }

  async classify(entry: Entry): Promise<Classified | Malformed> {
    const request = await this.#classifier.classify(this.#factsOf(entry))
    if (request.kind === 'malformed') return request
    // A log has no bodies, so it is charged what it would be whatever its body said.
    if (request.unread) return { ...request, unread: undefined }
    return request.preflight && isOrdinaryAnswer(entry) ? request.preflight : request
  }

  /** `decided` hears the limits that refuse it, or none. For a request that waits, that is when the clock has moved on. */
  decide(
    request: Classified | Malformed,
    entry: Entry,
    decided: (refusedBy: readonly string[]) => void = ignore,
  ): void {
    if (request.kind === 'malformed') {
      this.#totals.malformed++
      return
    }
    if (request.endpoint === this.#policy.unmatched) this.#totals.unmatched++
    const met = [...request.denials, ...request.charges.map(({ rule }): Rule => rule)]
    for (const name of new Set(met.map(({ name }): string => name))) this.#limit(name).requests++

    const arrivedMs = this.#clock.nowMs()
    const shadowed = new Set<string>()
    const admission = new Admission(this.#controller, request, {
      charged: (): void => admission.takeSlot(),
      admitted: (): void => {
        if (this.#clock.nowMs() > arrivedMs) this.#totals.delayed++
        if (shadowed.size > 0) this.#blame(request, [...shadowed], 'shadowRefused')
        this.#serve(admission, request, entry)
        decided([])
      },
      refused: ({ limits }): void => {
        this.#blame(request, limits, 'refused')
        decided(limits)
      },
      wouldRefuse({ limits }): void {
        for (const name of limits) shadowed.add(name)
      },
      crashed(error): never {
        throw error
      },
    })
    admission.begin()
  }

  outcomes(top: number): Outcomes {
    return { ...this.#totals, limits: [...this.#limits.values()], callers: this.#callers.ranking(top) }
  }

  #factsOf(entry: Entry): RequestFacts {
    if (entry.loggedCaller) return { ...entry, caller: callerUnder(this.#policy, entry.loggedCaller) }
    return this.#users?.factsOf(entry) ?? entry
  }

  /** The built-in limit on preflights is listed only once it applies. */
  #limit(name: string): LimitOutcome {
    let limit = this.#limits.get(name)
    if (limit === undefined) {
      limit = { name, line: null, shadow: false, requests: 0, refused: 0 }
      this.#limits.set(name, limit)
    }
    return limit
  }

  #blame({ caller }: Classified, limits: readonly string[], kind: 'refused' | 'shadowRefused'): void {
    for (const name of limits) this.#limit(name).refused++
    this.#totals[kind]++
    this.#callers.add(caller, limits, kind)
  }

  #serve(admission: Admission, request: Classified, entry: Entry): void {
    const actual: Usage['actual'] = (source) => loggedCost(source, request, entry) ?? actualCost(source, entry)
    const usage: Usage = { status: entry.status, complete: true, actual }
    const exit = (): void => admission.exit('answered', usage)
    this.#totals.admitted++
    // A log tells nothing of capacity, or of when the status came.
    admission.release('unmeasured')
    if (entry.status !== 0) admission.answered(entry.status)
    // With whole seconds, every request of one second would seem to overlap.
    if (!entry.isPrecise || !entry.durationMs) exit()
    else this.#clock.after(entry.durationMs, exit)
  }
}

/** The gateway's test of the answer to a preflight, as far as a log can tell. */
function isOrdinaryAnswer({ status, bodyBytes = 0 }: Entry): boolean {
  return ranHandler(status, bodyBytes) === true
}

export function actualCost(source: ActualCost, { durationMs, responseHeaders }: Entry): number | undefined {
  if (source.from === 'body' || source.from === 'tokens') return undefined
  const figure =
    source.from === 'header' ? Number(headerValue(responseHeaders, source.name)) : Number(durationMs) / 1000
  return figure >= 0 && figure < Infinity ? figure : undefined
}
