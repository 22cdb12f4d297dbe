import { setTimeout as sleep } from 'node:timers/promises'
import { Admin } from '../admin/admin.ts'
import type { DemoControls } from '../admin/live/demo-controls.ts'
import { systemClock as clock } from '../clock.ts'
import { AdmissionController } from '../engine/admission-controller.ts'
import { Classifier } from '../engine/classify/classify.ts'
import { OrdinaryPreflights } from '../engine/ordinary-preflights.ts'
import { HandlerQueue } from '../fastify/handler-queue.ts'
import { RefusalProblems } from '../fastify/messages/problems.ts'
import type { Snapshot } from '../fastify/snapshot.ts'
import type { Log } from '../log.ts'
import type { Policy } from '../policy/model.ts'
import { forwards } from '../policy/own-routes.ts'
import type { Address, Listener } from '../proxy/listener/listener.ts'
import { Upstreams } from '../proxy/upstream/upstreams.ts'
import type { Place } from '../quota/state/place.ts'
import { Shedding } from '../shedding/shedding.ts'
import { ListenError } from './listen-error.ts'
import { Quotas } from './quotas.ts'
import { NotApplied, type PolicySource, type PolicyUser, Reloader } from './reloader.ts'
import { viewOf } from './view.ts'

/** How long a reload waits for a new JWKS or key list, without whose keys its callers would all be anonymous. */
const KEYS_WAIT_MS = 5000
const KEYS_POLL_MS = 20

export interface RuntimeSettings extends PolicySource {
  /** `option` is how the user chooses another address. */
  readonly admin: { readonly address: Address; readonly option: string } | undefined
  /** Where long quotas are kept when the policy names neither Redis nor a state file. Without it, nowhere. */
  readonly statePlace?: Place | undefined
  readonly demo?: DemoControls | undefined
  /** The process does other work too, so a late event loop is no reason to shed. */
  readonly sharesEventLoop?: boolean | undefined
}

/** The parts that enforce a policy, in a gateway or in a service, and how they move from one policy to the next. */
export class Runtime implements PolicyUser {
  readonly upstreams: Upstreams
  /** Undefined for a gateway with no plugins, which has no routes of its own. */
  readonly handlers: HandlerQueue | undefined
  snapshot: Snapshot
  adminUrl: string | undefined
  /** A gateway's. A service has a server of its own. */
  listener: Listener | undefined
  phase: 'starting' | 'serving' | 'shutting down' = 'starting'
  readonly #log: Log
  readonly #reloader: Reloader
  readonly #admin: Admin
  readonly #shedding: Shedding
  readonly #controller: AdmissionController
  readonly #quotas: Quotas
  #closing: Promise<void> | undefined

  /** Throws `PolicyError` or `ListenError`, and then leaves nothing running. */
  static async start(settings: RuntimeSettings): Promise<Runtime> {
    const runtime = new Runtime(settings, await Reloader.open(settings))
    try {
      await runtime.#start(settings)
      return runtime
    } catch (error) {
      await runtime.close()
      throw error
    }
  }

  private constructor(settings: RuntimeSettings, reloader: Reloader) {
    const { log, env, demo } = settings
    this.#reloader = reloader
    const policy = this.#reloader.first
    this.#log = log
    this.#shedding = new Shedding({
      clock,
      random: Math.random,
      onEvent: (event): void => this.#admin.observer.sheddingChanged(event),
    })
    this.upstreams = new Upstreams({ clock, log, judge: this.#shedding })
    this.#quotas = new Quotas(policy, settings.statePlace, { clock, log })
    const tools = { clock, random: Math.random }
    this.handlers = policy.upstreams.has(policy.self.name) ? new HandlerQueue(this.#shedding, tools) : undefined
    this.#controller = new AdmissionController(this.handlers ?? this.#shedding, this.#quotas.backend.store, tools)
    const view = viewOf(this, reloader, this.#quotas, this.#shedding)
    this.#admin = new Admin(view, { clock, log, demo, token: env.SPILLWAY_ADMIN_TOKEN })
    this.snapshot = this.#enforce(policy, new Classifier(policy, { clock, log }))
  }

  beginServing(): void {
    this.phase = 'serving'
  }

  /** Fails readiness, and reloads no more. */
  beginShutdown(): void {
    this.phase = 'shutting down'
    void this.#reloader.close()
  }

  reload(): Promise<boolean> {
    return this.#reloader.reload()
  }

  /** Requests go on under the old policy while what the new one needs gets ready. Calls must not overlap. */
  async apply(policy: Policy): Promise<void> {
    const log = this.#log
    const old = this.snapshot
    if (forwards(policy) && !forwards(this.#reloader.first)) {
      throw new NotApplied('The first upstream needs a restart, since Fastify takes no new routes.', false)
    }
    const classifier = new Classifier(policy, { clock, log }, old.classifier)
    try {
      // Going on without keys would fail readiness on every gateway of the fleet at once.
      if (old.classifier.ready) await this.#awaitKeys(classifier)
      this.listener?.configure(policy)
    } catch (error) {
      classifier.close()
      throw error
    }
    await this.#quotas.follow(policy, this.#shedding)

    this.snapshot = this.#enforce(policy, classifier)
    old.classifier.close()
    if (this.listener && this.listener.usesTls !== (policy.server.tls !== undefined)) {
      log.warn({ setting: 'server.tls' }, 'turning TLS on or off needs a restart; the rest of the policy applies')
    }
  }

  reloaded(succeeded: boolean, error?: Error): void {
    this.#admin.observer.reloaded(succeeded, error)
  }

  close(): Promise<void> {
    this.#closing ??= this.#close()
    return this.#closing
  }

  async #start({ admin, sharesEventLoop }: RuntimeSettings): Promise<void> {
    await Promise.all([this.#quotas.open(this.snapshot.policy), this.upstreams.settled()])
    this.#quotas.backend.joinFleet(this.#shedding)
    if (!sharesEventLoop) this.#shedding.watchEventLoop()
    this.adminUrl =
      admin && (await this.#admin.listen(admin.address).catch(ListenError.for(admin.option, admin.address)))
    this.#admin.joinFleet()
    this.#reloader.start(this)
  }

  async #close(): Promise<void> {
    this.phase = 'shutting down'
    await this.#reloader.close()
    this.snapshot.classifier.close()
    this.upstreams.close()
    // The admin port says goodbye to the fleet, so Redis outlasts it.
    await this.#admin.close()
    await this.#quotas.close()
    this.#shedding.close()
    this.handlers?.close()
  }

  #enforce(policy: Policy, classifier: Classifier): Snapshot {
    const controller = this.#controller
    this.upstreams.configure(policy)
    this.#shedding.configure(policy, (upstream): readonly string[] => this.upstreams.replicasOf(upstream).urls)
    this.handlers?.configure(policy)
    controller.store = this.#quotas.backend.store
    controller.jitterMs = policy.jitterMs
    return {
      policy,
      classifier,
      ordinaryPreflights: new OrdinaryPreflights(),
      refusals: new RefusalProblems(policy.shedding.status),
      controller,
      observer: this.#admin.observer,
      log: this.#log,
    }
  }

  async #awaitKeys(classifier: Classifier): Promise<void> {
    for (let waitedMs = 0; !classifier.ready; waitedMs += KEYS_POLL_MS) {
      if (waitedMs >= KEYS_WAIT_MS || this.phase === 'shutting down') {
        throw new NotApplied(
          'A JWKS or key list that the new policy names has given no keys. It will be tried again.',
          true,
        )
      }
      await sleep(KEYS_POLL_MS)
    }
  }
}
