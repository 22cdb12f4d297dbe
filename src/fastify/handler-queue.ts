import type { Clock, Random } from '../clock.ts'
import type { Policy } from '../policy/model.ts'
import { Shedding } from '../shedding/shedding.ts'
import type { Admitter, Permit, ReplicaCall, Shed, Ticket, Work } from '../shedding/work.ts'
import { Turns } from './turns.ts'

/**
 * The event loop is a service with one worker. A request to one of the application's own routes waits for that worker
 * here, by class, and only then asks for a slot. A handler that ran as soon as its request was read would leave the other
 * requests in the kernel, where neither their class nor their wait can be seen.
 */
export class HandlerQueue implements Admitter {
  readonly turns = new Turns()
  readonly #slots: Admitter
  readonly #loop: Shedding
  #self = ''

  constructor(slots: Admitter, tools: { clock: Clock; random: Random }) {
    this.#slots = slots
    this.#loop = new Shedding(tools)
  }

  get queued(): number {
    return this.#loop.loads()[0]?.queued ?? 0
  }

  configure({ self, shedding }: Pick<Policy, 'self' | 'shedding'>): void {
    this.#self = self.name
    this.#loop.configure({ shedding, upstreams: new Map([[self.name, { ...self, concurrency: { min: 1, max: 1 } }]]) })
  }

  screen(work: Work): Shed | undefined {
    return this.#slots.screen(work) ?? this.#loop.screen(work)
  }

  acquire(work: Work, onTurn: (answer: Permit | Shed) => void): Permit | Shed | Ticket {
    if (work.upstream.name !== this.#self) return this.#slots.acquire(work, onTurn)
    let ticket: Ticket | undefined
    let cancelled = false
    const takeSlot = (worker: Permit): void => {
      // After the promises that the handler makes at once, whose work belongs to its turn.
      queueMicrotask(() => process.nextTick(() => worker.release('answered')))
      const slot = cancelled ? undefined : this.#slots.acquire(work, onTurn)
      if (slot?.kind === 'ticket') ticket = slot
      else if (slot) onTurn(slot)
    }
    const hear = (worker: Permit | Shed): void => {
      ticket = undefined
      if (worker.kind === 'shed') onTurn(worker)
      else this.turns.run(() => takeSlot(worker))
    }

    const first = this.#loop.acquire(work, hear)
    if (first.kind === 'shed') return first
    if (first.kind === 'ticket') ticket = first
    else queueMicrotask(() => hear(first))
    const cancel = (): void => {
      cancelled = true
      ticket?.cancel()
    }
    return { kind: 'ticket', cancel }
  }

  pickReplica(...choice: Parameters<Admitter['pickReplica']>): ReplicaCall {
    return this.#slots.pickReplica(...choice)
  }

  close(): void {
    this.#loop.close()
  }
}
