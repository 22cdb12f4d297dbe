import type { Log } from '../log.ts'
import { formatProblem, PolicyError } from '../policy/errors.ts'
import type { Policy } from '../policy/model.ts'
import { type Loaded, readPolicy, withLatestKeys } from './policy-reader.ts'
import { PolicyWatcher } from './policy-watcher.ts'

const RETRY_MS = 2000

export interface PolicySource {
  readonly policyPath: string
  /** Stands in for the file, for a policy that was given as an object. */
  readonly policyText?: string
  readonly env: NodeJS.ProcessEnv
  readonly log: Log
  /** Changes each policy as it is loaded, or throws `PolicyError`. */
  readonly adaptPolicy: (policy: Policy) => Policy
}

/** What runs a policy. */
export interface PolicyUser {
  apply(policy: Policy): Promise<void>
  reloaded(succeeded: boolean): void
}

/** A sound policy cannot be applied. The message is for the operator. */
export class NotApplied extends Error {
  /** Whether the same policy may do later. */
  readonly isPassing: boolean

  constructor(message: string, isPassing: boolean) {
    super(message)
    this.isPassing = isPassing
  }
}

/** Reads a policy, and reads it again whenever one of its files changes. A bad one leaves the last good one running. */
export class Reloader {
  readonly first: Policy
  readonly #source: PolicySource
  readonly #watcher = new PolicyWatcher(() => this.reload())
  #running: Loaded
  /** Undefined until it has started, and once it has closed. */
  #user: PolicyUser | undefined
  #reloading = Promise.resolve(true)
  #retry: NodeJS.Timeout | undefined

  /** Throws `PolicyError`. */
  constructor(source: PolicySource) {
    this.#source = source
    this.#running = this.#read([])
    this.first = this.#prepare(this.#running)
  }

  start(user: PolicyUser): void {
    this.#user = user
    this.#watcher.start()
  }

  /** It never rejects: false means that the last good policy stays. */
  reload(): Promise<boolean> {
    this.#reloading = this.#reloading.then(() => (this.#user ? this.#applyLatest(this.#user) : false))
    return this.#reloading
  }

  /** Resolves once a reload that is under way has ended. */
  async close(): Promise<void> {
    this.#user = undefined
    this.#watcher.close()
    await this.#reloading
  }

  /** The files `inUse` are watched whatever the new policy names, since it may never apply. */
  #read(inUse: readonly string[]): Loaded {
    const { policyPath, policyText, env } = this.#source
    this.#watcher.markRead()
    try {
      const loaded = readPolicy(policyPath, env, new Map(policyText === undefined ? [] : [[policyPath, policyText]]))
      this.#watcher.follow([...loaded.policy.files, ...inUse])
      return loaded
    } catch (error) {
      if (error instanceof PolicyError) this.#watcher.follow([...error.files, ...inUse])
      throw error
    }
  }

  #prepare({ policy }: Loaded): Policy {
    const { log, adaptPolicy } = this.#source
    for (const warning of policy.warnings) log.warn({ warning: formatProblem(warning) }, 'policy warning')
    return adaptPolicy(policy)
  }

  async #applyLatest(user: PolicyUser): Promise<boolean> {
    const { log } = this.#source
    clearTimeout(this.#retry)
    try {
      const loaded = this.#read(this.#running.policy.files)
      await user.apply(this.#prepare(loaded))
      this.#running = loaded
      this.#watcher.follow(loaded.policy.files)
    } catch (error) {
      if (error instanceof NotApplied && error.isPassing)
        this.#retry = setTimeout(() => this.reload(), RETRY_MS).unref()
      const explained = error instanceof PolicyError || error instanceof NotApplied
      const fields = explained ? { errors: error.message.split('\n') } : { err: error }
      log.error(fields, 'policy not reloaded; the last good one stays')
      await this.#applyKeyFiles(user).catch((err) => log.error({ err }, 'key files not reloaded'))
      user.reloaded(false)
      return false
    }
    log.info({ digest: this.#running.policy.digest }, 'policy reloaded')
    user.reloaded(true)
    return true
  }

  async #applyKeyFiles(user: PolicyUser): Promise<void> {
    const { policyPath, env, log } = this.#source
    const latest = withLatestKeys(policyPath, env, this.#running)
    if (latest === this.#running) return
    await user.apply(this.#prepare(latest))
    this.#running = latest
    log.info({ digest: latest.policy.digest }, 'key files reloaded under the last good policy')
  }
}
