import { type Command, InvalidArgumentError, Option } from 'commander'
import { type Logger, pino } from 'pino'
import { ADDRESS_FORM, parseAddress } from '../../app/address.ts'
import type { Gateway } from '../../app/gateway.ts'
import type { Log } from '../../log.ts'
import type { Address } from '../../proxy/listener/listener.ts'
import { stateDirectory } from '../../quota/state/place.ts'
import { standardOutput } from '../../telemetry/logs/log-output.ts'

export interface AddressOptions {
  readonly listen: Address
  readonly admin: Address
}

export function registerServe(program: Command): void {
  const serve = program.command('serve').description('run the gateway').argument('<policy>', 'the policy file')
  withAddressOptions(serve)
    .option('--plugin <file>', 'a module whose default export is a Fastify plugin; repeatable', append)
    .action(async (policyPath: string, options: AddressOptions & { plugin?: string[] }): Promise<void> => {
      // Loaded here so that other commands start without Fastify, undici and ioredis.
      const { startGateway } = await import('../../app/gateway.ts')
      const { loadPlugins } = await import('./plugins.ts')
      const log = createLog()
      const { env } = process
      const gateway = await startGateway({
        ...options,
        policyPath,
        env,
        log,
        plugins: await loadPlugins(options.plugin ?? []),
        pluginLog: log,
        stateDirectory: () => stateDirectory(env),
      })
      handleSignals(gateway, log)
      log.info({ url: gateway.url, adminUrl: gateway.adminUrl }, 'listening')
    })
}

function append(item: string, earlier: string[] = []): string[] {
  return [...earlier, item]
}

/** Adds --listen and --admin, which reach the action as `AddressOptions`. */
export function withAddressOptions(command: Command): Command {
  const option = (name: string, description: string, fallback: string): Option =>
    new Option(`${name} <host:port>`, description).argParser(addressOf).default(addressOf(fallback), fallback)
  return command
    .addOption(
      option(
        '--listen',
        'where clients connect; no host is every address, and port 0 takes any free port',
        '127.0.0.1:8080',
      ),
    )
    .addOption(option('--admin', 'where health, metrics and the dashboard are served', '127.0.0.1:9901'))
}

function addressOf(text: string): Address {
  const address = parseAddress(text)
  if (!address) throw new InvalidArgumentError(ADDRESS_FORM)
  return address
}

/** JSON lines on standard output, in order with the access log's. */
export function createLog(): Logger {
  const formatters = { level: (level: string): object => ({ level }) }
  const write = (line: string): void => standardOutput.write(line.trimEnd())
  return pino({ formatters, timestamp: pino.stdTimeFunctions.isoTime }, { write })
}

/**
 * SIGHUP reloads. SIGTERM or SIGINT drains and exits 0, and a second one stops waiting for the drain.
 * An exception that nothing caught is logged, because exiting would fail every other request too.
 */
export function handleSignals(gateway: Pick<Gateway, 'reload' | 'close'>, log: Log): void {
  const hurry = new AbortController()
  let stopping = false
  const stop = async (signal: string): Promise<void> => {
    if (stopping) return hurry.abort()
    stopping = true
    log.info({ signal }, 'shutting down')
    await gateway.close(hurry.signal).catch((err) => log.error({ err }, 'shutdown was not clean'))
    await standardOutput.flush()
    process.exit(0)
  }
  process.on('SIGTERM', stop).on('SIGINT', stop)
  process.on('SIGHUP', () => gateway.reload())
  process.on('uncaughtException', (err) => log.error({ err }, 'unexpected error'))
}
