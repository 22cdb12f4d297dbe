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
    const { default: plugin } = await import(pathToFileURL(resolve(path)).href).catch(fail)
    if (typeof plugin !== 'function') fail('its default export must be a Fastify plugin, such as async (app) => {}')
    plugins.push(async (app: FastifyInstance): Promise<void> => {
      await app.register(fastifyPlugin(plugin)).then(undefined, fail)
    })
  }
  return plugins
}
