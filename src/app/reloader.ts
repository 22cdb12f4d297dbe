import { systemClock as clock } from '../clock.ts'
import type { Log } from '../log.ts'
import { formatProblem, PolicyError } from '../policy/errors.ts'
import type { Policy } from '../policy/model.ts'
import { type Loaded, PolicyReader } from './policy-reader.ts'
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
  reloaded(succeeded: boolean, error?: Error): void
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

/** Reads a policy, and reads it again whenever one of its files or key lists changes. A bad one leaves the last good one running. */
export class Reloader {
  /** `open` sets it, as it does `#running`. */
  first!: Policy
  readonly #source: PolicySource
  readonly #watcher = new PolicyWatcher(() => this.reload())
  readonly #reader: PolicyReader
  #running!: Loaded
  /** Undefined until it has started, and once it has closed. */
  #user: PolicyUser | undefined
  #reloading: Promise<unknown> = Promise.resolve()
  #retry: NodeJS.Timeout | undefined

  /** Rejects with `PolicyError`, and then leaves nothing running. */
  static async open(source: PolicySource): Promise<Reloader> {
    const reloader = new Reloader(source)
    try {
      reloader.#use(await reloader.#read([]))
      reloader.first = reloader.#prepare(reloader.#running)
      return reloader
    } catch (error) {
      await reloader.close()
      throw error
    }
  }

  private constructor(source: PolicySource) {
    const { policyPath, env, log } = source
    this.#source = source
    this.#reader = new PolicyReader(policyPath, env, {
      clock,
      log,
      onKeys: (): void => this.#reloadKeys(),
      onKeyFile: (file): void => this.#watcher.add(file),
    })
  }

  start(user: PolicyUser): void {
    this.#user = user
    this.#watcher.start()
    // A list may have come since the first read.
    this.#reloadKeys()
  }

  /** It never rejects: false means that the last good policy stays. */
  reload(): Promise<boolean> {
    const reloaded = this.#reloading.then(() => (this.#user ? this.#applyLatest(this.#user) : false))
    this.#reloading = reloaded
    return reloaded
  }

  hasStaleKeyList(): boolean {
    return this.#reader.hasStaleKeyList()
  }

  /** Resolves once a reload that is under way has ended. */
  async close(): Promise<void> {
    this.#user = undefined
    this.#watcher.close()
    this.#reader.close()
    await this.#reloading
  }

  #reloadKeys(): void {
    this.#reloading = this.#reloading.then(() => this.#user && this.#applyKeys(this.#user))
  }

  #use(loaded: Loaded): void {
    this.#running = loaded
    this.#reader.use(loaded)
    this.#watcher.follow(loaded.policy.files)
  }

  /** The files `inUse` are watched whatever the new policy names, since it may never apply. */
  async #read(inUse: readonly string[]): Promise<Loaded> {
    this.#watcher.markRead()
    try {
      const loaded = await this.#reader.read(this.#source.policyText)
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
      const loaded = await this.#read(this.#running.policy.files)
      if (!this.#user) return false
      await user.apply(this.#prepare(loaded))
      this.#use(loaded)
    } catch (error) {
      // Closing cuts a read short.
      if (!this.#user) return false
      if (error instanceof NotApplied && error.isPassing)
        this.#retry = setTimeout(() => this.reload(), RETRY_MS).unref()
      const explained = error instanceof PolicyError || error instanceof NotApplied
      const fields = explained ? { errors: error.message.split('\n') } : { err: error }
      log.error(fields, 'policy not reloaded; the last good one stays')
      await this.#applyKeys(user)
      user.reloaded(false, explained ? error : undefined)
      return false
    }
    log.info({ digest: this.#running.policy.digest }, 'policy reloaded')
    user.reloaded(true)
    return true
  }

  async #applyKeys(user: PolicyUser): Promise<void> {
    const { log } = this.#source
    try {
      const latest = this.#reader.withLatestKeys(this.#running)
      if (latest === this.#running) return
      await user.apply(this.#prepare(latest))
      this.#running = latest
      log.info({ digest: latest.policy.digest }, 'key lists reloaded under the running policy')
    } catch (err) {
      log.error({ err }, 'key lists not reloaded')
    }
  }
}
