import type { TokenPart } from '../../policy/model.ts'
import { asCost, valueAt } from './figures.ts'
import { TokenEstimate } from './token-estimate.ts'

// The formats of OpenAI's chat, completions and Responses APIs, Anthropic's Messages, and Gemini.

const USAGE_PATHS = [['usage'], ['response', 'usage'], ['message', 'usage'], ['usageMetadata']]

/** A part is the sum of its fields. Anthropic lists cached input apart, and Gemini its thinking; OpenAI includes both. */
const FIELDS: Record<TokenPart, readonly (readonly string[])[]> = {
  input: [
    ['prompt_tokens'],
    ['input_tokens', 'cache_creation_input_tokens', 'cache_read_input_tokens'],
    ['promptTokenCount', 'toolUsePromptTokenCount'],
  ],
  output: [['completion_tokens'], ['output_tokens'], ['candidatesTokenCount', 'thoughtsTokenCount']],
  total: [['total_tokens'], ['totalTokenCount']],
}

/** Members that hold new output. The Responses API repeats its text in later events, under other names. */
const OUTPUT_MEMBERS = ['choices', 'candidates', 'delta', 'content', 'output', 'stop_reason']
const TEXT_KEY = /^(content|text|delta|refusal|reasoning|reasoning_content|thinking|transcript|arguments|partial_json)$/
const FINISH_KEY = /^(finish_reason|stop_reason|finishReason)$/
/** As deep as `choices.0.delta.tool_calls.0.function.arguments`. */
const TEXT_DEPTH = 6

/** Follows a model's answer: the tokens that it reports, and the text that no report has covered yet. */
export class AnswerTokens {
  /** Whether the model has said that it is done, so that nothing but its usage can follow. */
  isFinished = false
  readonly #figures: Partial<Record<TokenPart, number>> = {}
  #unreported = new TokenEstimate()

  get hasUnreportedText(): boolean {
    return this.#unreported.tokens > 0
  }

  /** Takes a whole answer, or one event of a stream. */
  read(event: unknown): void {
    if (typeof event !== 'object' || event === null) return
    const members = event as Record<string, unknown>
    // That event's `delta` is sound, in base64.
    if (typeof members.type !== 'string' || !members.type.endsWith('audio.delta')) {
      for (const key of OUTPUT_MEMBERS) this.#readOutput(key, members[key], TEXT_DEPTH)
    }
    for (const path of USAGE_PATHS) {
      const usage = valueAt(event, path)
      if (!usage) continue
      this.#readUsage(usage)
      if (path[0] === 'response') this.isFinished = true
    }
  }

  /** Undefined if there is no figure, or if text has come since. */
  reported(part: TokenPart): number | undefined {
    const { input, output, total } = this.#figures
    // Some servers send zeros until their last event.
    if (this.hasUnreportedText) return part === 'input' ? input || undefined : undefined
    if (part === 'input') return input ?? total
    if (part === 'output') return output ?? (total === undefined ? undefined : Math.max(0, total - (input ?? total)))
    return total ?? (input === undefined && output === undefined ? undefined : (input ?? 0) + (output ?? 0))
  }

  /** The figures that there are, with guesses for the rest. */
  estimate(part: TokenPart, promptTokens: number): number {
    const input = this.#figures.input || promptTokens
    const output = (this.#figures.output ?? 0) + this.#unreported.tokens
    return Math.ceil({ input, output, total: input + output }[part])
  }

  #readOutput(key: string, value: unknown, depth: number): void {
    if (typeof value === 'string') {
      if (TEXT_KEY.test(key)) this.#unreported.add(value)
      else if (value !== '' && FINISH_KEY.test(key)) this.isFinished = true
    } else if (typeof value === 'object' && value !== null && depth > 0) {
      for (const [inner, member] of Object.entries(value)) this.#readOutput(inner, member, depth - 1)
    }
  }

  /** A stream's figures are running totals. */
  #readUsage(usage: unknown): void {
    for (const part of ['input', 'output', 'total'] as const) {
      const figure = figureOf(usage, part)
      const earlier = this.#figures[part] ?? 0
      if (figure === undefined || figure < earlier) continue
      this.#figures[part] = figure
      if (part === 'output' && figure > earlier) this.#unreported = new TokenEstimate()
    }
  }
}

function figureOf(usage: unknown, part: TokenPart): number | undefined {
  for (const names of FIELDS[part]) {
    const figures = names.flatMap((name) => asCost(valueAt(usage, [name])) ?? [])
    if (figures.length > 0) return figures.reduce((sum, figure) => sum + figure)
  }
  return undefined
}
