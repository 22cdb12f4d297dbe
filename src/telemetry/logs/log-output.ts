import { createWriteStream } from 'node:fs'
import type { Writable } from 'node:stream'
import { printable } from '../../printable.ts'

export const DROPPED_MESSAGE = 'log lines were dropped while standard output was blocked'

/** Past this much unwritten output, lines are dropped: a stuck log reader must not fill the gateway's memory. */
const MAX_BACKLOG_BYTES = 4 * 2 ** 20
/** Linux writes up to 4,096 bytes to a pipe whole, so no other writer's line lands inside ours. A notice takes the rest. */
const BATCH_BYTES = 3900
const FLUSH_MS = 1000

/** `requests` is how many of the `lines` are the access log's. */
class Count {
  lines = 0
  requests = 0

  add({ lines, requests }: Pick<Count, 'lines' | 'requests'>, sign = 1): void {
    this.lines += sign * lines
    this.requests += sign * requests
  }
}

class Batch extends Count {
  text = ''
  bytes = 0
}

/** JSON lines on their way to a reader that may be slow, stuck or gone. It never waits, and it counts what it drops. */
export class LogOutput {
  /** Since the start. */
  readonly dropped = new Count()
  /** Dropped, and not yet owned up to in the log. */
  readonly #unreported = new Count()
  readonly #open: () => Writable
  readonly #queue: Batch[] = []
  #stream: Writable | undefined
  #backlogBytes = 0
  /** The batch that the stream has been given. */
  #writing: Batch | undefined
  readonly #onIdle: (() => void)[] = []

  constructor(open: () => Writable) {
    this.#open = open
  }

  /** `json` has no line break. The lines of one turn of the event loop share their system calls. */
  write(json: string, isRequest = false): void {
    const one = { lines: 1, requests: Number(isRequest) }
    if (this.#backlogBytes > MAX_BACKLOG_BYTES) {
      this.#drop(one)
      return
    }
    const line = `${printable(json)}\n`
    const bytes = Buffer.byteLength(line)
    let batch = this.#queue.at(-1)
    if (!batch || batch.bytes + bytes > BATCH_BYTES) {
      // A full batch leaves at once, so that one long turn cannot fill the backlog.
      if (batch) this.#writeNext()
      if (!this.#writing) setImmediate(() => this.#writeNext())
      batch = new Batch()
      this.#queue.push(batch)
    }
    batch.add(one)
    batch.text += line
    batch.bytes += bytes
    this.#backlogBytes += bytes
  }

  /** Before an exit. A slow reader then loses the backlog, and is told how much. If none reads, standard error is told. */
  async flush(): Promise<void> {
    if (await this.#idle()) return
    for (const batch of this.#queue.splice(0)) {
      this.#backlogBytes -= batch.bytes
      this.#drop(batch)
    }
    if (await this.#idle()) return
    const lost = new Count()
    lost.add(this.#unreported)
    if (this.#writing) lost.add(this.#writing)
    console.error(noticeOf(lost))
  }

  #idle(): Promise<boolean> {
    return new Promise((resolve): void => {
      if (!this.#writing && this.#queue.length === 0) {
        resolve(true)
        return
      }
      const timer = setTimeout(resolve, FLUSH_MS, false)
      this.#onIdle.push((): void => {
        clearTimeout(timer)
        resolve(true)
      })
    })
  }

  #drop(count: Pick<Count, 'lines' | 'requests'>): void {
    this.dropped.add(count)
    this.#unreported.add(count)
  }

  /** One write at a time, or the stream would join batches. A notice goes ahead of the backlog, which an exit may cut. */
  #writeNext(): void {
    const batch = this.#writing ? undefined : this.#queue.shift()
    if (!batch) return
    const { lines, requests } = this.#unreported
    const notice = lines > 0 ? `${noticeOf(this.#unreported)}\n` : ''
    // The reader has gone, or the disk is full. The callback hears of it too.
    this.#stream ??= this.#open().on('error', (): void => {})
    this.#writing = batch
    this.#stream.write(notice + batch.text, (error): void => {
      this.#backlogBytes -= batch.bytes
      if (error) this.#drop(batch)
      else this.#unreported.add({ lines, requests }, -1)
      this.#writing = undefined
      if (!error && this.#unreported.lines > 0 && this.#queue.length === 0) this.#queue.push(new Batch())
      if (this.#queue.length > 0) this.#writeNext()
      else for (const wake of this.#onIdle.splice(0)) wake()
    })
  }
}

function noticeOf({ lines, requests }: Count): string {
  return JSON.stringify({ level: 'warn', time: new Date(), lines, requests, msg: DROPPED_MESSAGE })
}

/** Node writes to a pipe without blocking, but would wait for a terminal, as under Ctrl-S or `docker run -t`. */
export const standardOutput = new LogOutput(
  (): Writable => (process.stdout.isTTY ? createWriteStream('', { fd: 1, autoClose: false }) : process.stdout),
)
