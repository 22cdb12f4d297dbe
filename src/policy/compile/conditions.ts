import { BadValue } from '../errors.ts'
import { type Condition, conditionOn, parseFieldName } from '../matching/condition.ts'
import type { WrittenLimit } from '../schema/limits.ts'
import type { Path } from '../text/yaml-file.ts'
import type { Draft } from './draft.ts'

/** In the order of their keys, so that the same conditions have one name. */
export function compileWhen(draft: Draft, path: Path, written: WrittenLimit['when']): Condition[] {
  const conditions = new Map<string, Condition>()
  for (const [key, values] of Object.entries(written ?? {})) {
    const at = [...path, key]
    try {
      const field = parseFieldName(key)
      if (conditions.has(field.key)) throw new BadValue('expected each field once; give its values as a list')
      const shown = values?.map((_, index): string => draft.written([...at, index]) ?? draft.written(at) ?? '')
      if (values && shown) conditions.set(field.key, conditionOn(field, values, shown))
    } catch (error) {
      if (!(error instanceof BadValue)) throw error
      draft.error(at, `invalid condition ${JSON.stringify(key)}: ${error.message}`, 'key')
    }
  }
  return [...conditions.values()].sort((a, b): number => (a.key < b.key ? -1 : 1))
}
