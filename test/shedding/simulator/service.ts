import type { Clock } from '../../../src/clock.ts'

export interface ServiceSettings {
  workers: number
  /** The mean for each endpoint. Infinity hangs without using a worker. */
  serviceMs: Record<string, number>
  /** The standard deviation of log service time. */
  sigma?: number
  /** `queue` serves in order of arrival. `share` starts everything at once and divides the workers, as a CPU does. */
  discipline?: 'queue' | 'share'
  /** Extra service time for each further multiple of `workers` that is present. */
  thrash?: number
  /** With this many waiting it answers 503 at once. */
  backlog?: number
  /** For each endpoint, the share of calls answered 503 whatever the load. */
  faulty?: Record<string, number>
  /** An endpoint that is answered at once, without a worker. */
  cached?: string
  /** A call that finds no idle connection waits its turn to be accepted, which takes this long each. */
  acceptMs?: number
  frozen?: boolean
}

/** A model of an upstream. Like most real ones, it finishes work whose client has left. */
export class Service {
  settings: ServiceSettings
  #waiting = []
  #next = 0
  #working = 0
  #idleConnections = 0
  #acceptedAtMs = 0
  #sharing = []
  #sharedAtMs = 0
  #sharingTimer
  readonly #clock: Clock
  readonly #random: () => number

  constructor(settings: ServiceSettings, clock: Clock, random: () => number) {
    this.settings = settings
    this.#clock = clock
    this.#random = random
  }

  get present() {
    return this.#working + this.#waiting.length - this.#next + this.#sharing.length
  }

  change(settings: Partial<ServiceSettings>) {
    this.settings = { ...this.settings, ...settings }
    this.#dispatch()
  }

  call(endpoint: string, answer: (status: number) => void) {
    const { acceptMs } = this.settings
    if (!acceptMs) return this.#receive(endpoint, answer)
    const receive = () =>
      this.#receive(endpoint, (status) => {
        this.#idleConnections++
        answer(status)
      })
    if (this.#idleConnections > 0) {
      this.#idleConnections--
      return receive()
    }
    this.#acceptedAtMs = Math.max(this.#acceptedAtMs, this.#clock.nowMs()) + acceptMs
    this.#clock.after(this.#acceptedAtMs - this.#clock.nowMs(), receive)
  }

  #receive(endpoint: string, answer: (status: number) => void) {
    const { workers, backlog = Infinity, faulty, serviceMs, discipline } = this.settings
    if (serviceMs[endpoint] === Infinity) return
    if (endpoint === this.settings.cached) this.#clock.after(this.#drawMs(endpoint), () => answer(200))
    else if (this.present >= workers + backlog || (faulty && this.#random() < faulty[endpoint])) answer(503)
    else if (discipline === 'share') this.#share({ leftMs: this.#drawMs(endpoint), answer })
    else {
      this.#waiting.push({ endpoint, answer })
      this.#dispatch()
    }
  }

  #dispatch() {
    while (this.#next < this.#waiting.length && this.#working < this.settings.workers && !this.settings.frozen) {
      const { endpoint, answer } = this.#waiting[this.#next++]
      if (this.settings.serviceMs[endpoint] === Infinity) continue
      this.#working++
      this.#clock.after(this.#drawMs(endpoint), () => {
        this.#working--
        this.#dispatch()
        answer(200)
      })
    }
    if (this.#next > 4096) {
      this.#waiting = this.#waiting.slice(this.#next)
      this.#next = 0
    }
  }

  #share(arrival?) {
    const speed = () => Math.min(1, this.settings.workers / this.#sharing.length)
    const doneMs = (this.#clock.nowMs() - this.#sharedAtMs) * speed()
    this.#sharedAtMs = this.#clock.nowMs()
    for (const job of this.#sharing) job.leftMs -= doneMs
    const finished = this.#sharing.filter((job) => job.leftMs < 1e-6)
    this.#sharing = this.#sharing.filter((job) => job.leftMs >= 1e-6).concat(arrival ?? [])
    this.#sharingTimer?.cancel()
    if (this.#sharing.length > 0) {
      const soonestMs = this.#sharing.reduce((least, job) => Math.min(least, job.leftMs), Infinity)
      this.#sharingTimer = this.#clock.after(soonestMs / speed(), () => this.#share())
    }
    for (const job of finished) job.answer(200)
  }

  #drawMs(endpoint: string) {
    const { serviceMs, sigma = 0.3, thrash = 0, workers } = this.settings
    const gaussian = Math.sqrt(-2 * Math.log(1 - this.#random())) * Math.sin(2 * Math.PI * this.#random())
    const slowdown = 1 + thrash * Math.max(0, this.present / workers - 1)
    return slowdown * serviceMs[endpoint] * Math.exp(sigma * (gaussian - sigma / 2))
  }
}
