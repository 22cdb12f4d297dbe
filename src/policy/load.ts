import { resolve } from 'node:path'
import { z } from 'zod'
import { Draft, Findings, type Readers } from './compile/draft.ts'
import { compilePolicy } from './compile/policy.ts'
import { BadValue, PolicyError } from './errors.ts'
import { keysInFiles } from './keys/origin.ts'
import type { Policy } from './model.ts'
import { policySchema } from './schema/policy.ts'
import type { Environment } from './text/environment.ts'
import { checkFileSize, readTextFile } from './text/read-file.ts'

/** A section whose lines are all commented out is as good as absent. */
const tolerantSchema = z.preprocess((data): unknown => {
  if (typeof data !== 'object' || data === null || Array.isArray(data)) return data
  const isBlankSection = (key: string, value: unknown): boolean =>
    value === '' && key !== 'upstream' && key in policySchema.shape
  return Object.fromEntries(Object.entries(data).filter(([key, value]): boolean => !isBlankSection(key, value)))
}, policySchema)

/** Throws `PolicyError`, with every problem that it can find. */
export function loadPolicy(path: string, env: Environment = process.env, readers: Partial<Readers> = {}): Policy {
  return parsePolicy(orUnreadable(path, readers.readText ?? readTextFile, path), path, env, readers)
}

/** `path` names the text in errors, and is what the paths inside it are relative to. */
export function parsePolicy(
  text: string,
  path: string,
  env: Environment = process.env,
  { readText = readTextFile, findKeys = keysInFiles(env) }: Partial<Readers> = {},
): Policy {
  orUnreadable(path, checkFileSize, Buffer.byteLength(text))
  const findings = new Findings()
  findings.files.add(resolve(path))
  const draft = new Draft(text, path, env, findings, { readText, findKeys })
  draft.addToDigest(draft.data)
  const written = draft.read(tolerantSchema, {})
  const policy = written && compilePolicy(draft, written, findings)
  if (policy === undefined || findings.problems.length > 0)
    throw new PolicyError(findings.problems, [...findings.files])
  return policy
}

function orUnreadable<Input, Output>(file: string, step: (input: Input) => Output, input: Input): Output {
  try {
    return step(input)
  } catch (error) {
    if (!(error instanceof BadValue)) throw error
    throw new PolicyError(
      [{ file, line: 1, column: 1, message: `cannot read the policy: ${error.message}` }],
      [resolve(file)],
    )
  }
}
