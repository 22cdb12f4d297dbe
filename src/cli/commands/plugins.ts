import { resolve } from 'node:path'
import { pathToFileURL } from 'node:url'
import type { FastifyInstance, FastifyPluginAsync } from 'fastify'
import fastifyPlugin from 'fastify-plugin'
import { InputError } from './input-error.ts'

/** The default export of each file, wrapped so that a fault in it names the file. */
export async function loadPlugins(paths: readonly string[]): Promise<FastifyPluginAsync[]> {
  const plugins: FastifyPluginAsync[] = []
  for (const path of paths) {
    const fail = (error: unknown): never => {
      throw new InputError(`Cannot use the plugin ${path}: ${error instanceof Error ? error.message : error}`)
    }
    const { default: exported } = await import(pathToFileURL(resolve(path)).href).catch(fail)
    // TypeScript compiles a default export to CommonJS as `exports.default`.
    const plugin = exported?.default ?? exported
    if (typeof plugin !== 'function') fail('its default export must be a Fastify plugin, such as async (app) => {}')
    plugins.push(async (app: FastifyInstance): Promise<void> => {
      try {
        // Wrapping it a second time would lose the name by which other plugins depend on it.
        await app.register(plugin[Symbol.for('skip-override')] ? plugin : fastifyPlugin(plugin))
      } catch (error) {
        fail(error)
      }
    })
  }
  return plugins
}
