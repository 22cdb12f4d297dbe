import { defineConfig } from 'vitest/config'
import { BaseSequencer, type TestSpecification } from 'vitest/node'

/** The sweep takes a third of the whole run. Started last, as its small file would be, it leaves the other worker idle. */
class SweepFirst extends BaseSequencer {
  override async sort(files: TestSpecification[]): Promise<TestSpecification[]> {
    const isSweep = ({ moduleId }: TestSpecification): number => Number(moduleId.endsWith('sweep.test.ts'))
    return (await super.sort(files)).sort((a, b): number => isSweep(b) - isSweep(a))
  }
}

export default defineConfig({
  // The timeouts only catch hangs. No test passes or fails by its speed.
  test: {
    include: ['test/**/*.test.ts'],
    testTimeout: 60_000,
    hookTimeout: 60_000,
    maxWorkers: 2,
    sequence: { sequencer: SweepFirst },
    // The simulator otherwise spends a third of its time collecting garbage.
    execArgv: ['--max-semi-space-size=128'],
  },
})
