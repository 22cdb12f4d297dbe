import { join } from 'node:path'
import { Command } from 'commander'
import { drawChart } from './charts/chart.ts'
import { collapse } from './experiments/collapse.ts'
import { duration, runCommand } from './harness/command.ts'
import { RESULTS, save } from './harness/output.ts'

const program = new Command('npm run loadtest --')
  .option('--duration <time>', 'the length of each run', duration(4, 600))
  .action(async (options: { duration?: number }): Promise<void> => {
    console.log(collapse.about)
    const { table, chart } = await collapse.run(options.duration)
    console.log(`\n${table}\n`)
    save(join(RESULTS, 'collapse.svg'), drawChart(chart))
  })

await runCommand(program)
