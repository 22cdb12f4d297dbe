import type { Chart } from '../charts/chart.ts'

export interface Findings {
  readonly table: string
  readonly chart: Chart
}

export interface Experiment {
  readonly about: string
  /** `seconds` replaces the length of each timed run. Experiments in virtual time have no use for it. */
  run(seconds?: number): Findings | Promise<Findings>
}
