import type { Clock } from '../clock.ts'
import type { Log } from '../log.ts'
import type { Policy, Rule, Terms, Tier } from '../policy/model.ts'
import { banRules } from '../quota/bans.ts'
import { Ledger } from '../quota/ledger.ts'
import { isLong, shapeOf } from '../quota/shape.ts'
import { namedPlace, type Place } from '../quota/state/place.ts'
import { StateFile } from '../quota/state/state-file.ts'
import { Arrears } from '../redis/quota/arrears.ts'
import { ArrearsFile } from '../redis/quota/arrears-file.ts'

/** What a gateway knows of quotas. It outlasts every change of store, and what Redis does not hold outlasts a restart. */
export class QuotaState {
  readonly ledger = new Ledger()
  readonly arrears = new Arrears()
  readonly #defaultPlace: Place | undefined
  readonly #tools: { clock: Clock; log: Log }
  #open: { readonly file: StateFile | ArrearsFile; readonly setting: string | undefined } | undefined

  /** With no `defaultPlace`, only a policy that names a state file has one. */
  constructor(defaultPlace: Place | undefined, tools: { clock: Clock; log: Log }) {
    this.#defaultPlace = defaultPlace
    this.#tools = tools
  }

  /** Opens the file that the policy needs. A gateway that never has a long quota never touches the disk. */
  async follow(policy: Policy): Promise<void> {
    const setting = policy.stateFile
    const old = this.#open?.file
    if (old instanceof (policy.redis ? ArrearsFile : StateFile) && this.#open?.setting === setting) return
    this.#open = undefined
    await (old instanceof ArrearsFile ? old.close('keep') : old?.close())
    const place = setting === undefined ? this.#defaultPlace : namedPlace(setting)
    if (!place || !hasLongQuota(policy)) return
    const file = policy.redis
      ? new ArrearsFile(place, this.ledger, this.arrears, this.#tools)
      : new StateFile(place, this.ledger, this.#tools)
    this.#open = { file, setting }
    await file.open()
  }

  async close(): Promise<void> {
    const open = this.#open
    this.#open = undefined
    await open?.file.close()
  }
}

const isKept = (rule: Rule): boolean =>
  isLong(shapeOf(rule)) || (rule.banMs !== undefined && isLong(shapeOf(banRules(rule).check)))

function hasLongQuota({ limits }: Policy): boolean {
  const hasLong = (terms: ReadonlyMap<Tier, Terms>): boolean =>
    [...terms.values()].some(({ rule }): boolean => rule !== undefined && isKept(rule))
  return limits.some(({ terms, overrides }): boolean => hasLong(terms) || [...overrides.values()].some(hasLong))
}
