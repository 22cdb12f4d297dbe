import { stringify } from 'yaml'
import type { Log } from '../log.ts'
import { withOwnRoutes } from '../policy/own-routes.ts'
import { defaultPlace, stateDirectory } from '../quota/state/place.ts'
import { ADDRESS_FORM, parseAddress } from './address.ts'
import type { RuntimeSettings } from './runtime.ts'

/** What errors call a policy that was given as an object. Its paths start from the working directory. */
const INLINE_NAME = 'spillway-policy'
/** The port is not known yet. Each process with the same policy then takes a state file of its own. */
const ANY_PORT = { host: '', port: 0 }

/** Checks the plugin's options, which may come from plain JavaScript. */
export function serviceSettings({ policy, admin }: { policy?: unknown; admin?: unknown }, log: Log): RuntimeSettings {
  const { env } = process
  const address = admin === undefined ? undefined : parseAddress(String(admin))
  if (admin !== undefined && !address) throw new TypeError(`Spillway's admin option is not an address. ${ADDRESS_FORM}`)
  const common = { env, log, adaptPolicy: withOwnRoutes, admin: address && { address, option: 'the admin option' } }
  if (typeof policy === 'string') {
    return { ...common, policyPath: policy, statePlace: defaultPlace(() => stateDirectory(env), policy, ANY_PORT) }
  }
  if (typeof policy !== 'object' || policy === null) {
    throw new TypeError("Spillway's policy option must be the path of a policy file, or an object of the same shape.")
  }
  return { ...common, policyPath: INLINE_NAME, policyText: stringify(policy, { aliasDuplicateObjects: false }) }
}
