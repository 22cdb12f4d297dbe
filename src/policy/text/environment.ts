import { BadValue } from '../errors.ts'

export type Environment = Readonly<Record<string, string | undefined>>

const REFERENCE = /\$\$\{|\$\{(?:([A-Za-z_]\w*)(?::-([^{}]*))?\})?/g

/** Replaces `${NAME}` and `${NAME:-default}` as a shell does. `$${` stands for a literal `${`. */
export function interpolate(text: string, env: Environment): string {
  const unset: string[] = []
  const result = text.replace(REFERENCE, (reference, name?: string, fallback?: string): string => {
    if (reference === '$${') return '${'
    if (name === undefined) {
      throw new BadValue(
        `a reference to the environment reads \${NAME} or \${NAME:-default}; write $\${ for a plain \${`,
      )
    }
    const value = Object.hasOwn(env, name) ? env[name] : undefined
    if (fallback !== undefined) return value || fallback
    if (value === undefined) unset.push(name)
    return value ?? ''
  })
  if (unset.length === 0) return result
  const missing = unset.map((name): string => `environment variable ${name} is not set`).join(', and ')
  throw new BadValue(`${missing}; set it, or give a default as in \${${unset[0]}:-default}`)
}
