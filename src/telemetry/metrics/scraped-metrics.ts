// prom-client hashes labels on every update. These metrics are instead filled from plain numbers, once a scrape.
import { Counter, Gauge, type Registry } from 'prom-client'

type Labels = Record<string, string>

/** Calls `emit` once for each series. */
type Read = (emit: (value: number, labels?: Labels) => void) => void

interface Definition {
  readonly name: string
  readonly help: string
  readonly labelNames?: string[]
  readonly read: Read
}

export function addCounter(registry: Registry, { read, ...definition }: Definition): void {
  const counter = new Counter({
    ...definition,
    registers: [registry],
    collect(): void {
      counter.reset()
      read((value, labels = {}): void => counter.inc(labels, value))
    },
  })
}

export function addGauge(registry: Registry, { read, ...definition }: Definition): void {
  const gauge = new Gauge({
    ...definition,
    registers: [registry],
    collect(): void {
      gauge.reset()
      read((value, labels = {}): void => gauge.set(labels, value))
    },
  })
}
