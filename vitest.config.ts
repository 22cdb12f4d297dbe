import { defineConfig } from 'vitest/config'

export default defineConfig({
  // The timeouts only catch hangs. No test passes or fails by its speed.
  test: { include: ['test/**/*.test.ts'], testTimeout: 60_000, hookTimeout: 60_000, maxWorkers: 2 },
})
