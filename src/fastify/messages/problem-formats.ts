import type { IncomingHttpHeaders } from 'node:http'
import { PROBLEM_TYPE, type Problem } from './problems.ts'

export interface Representation {
  readonly type: string
  readonly body: string
  readonly length: string
}

const UNITS = [
  ['day', 86_400],
  ['hour', 3600],
  ['minute', 60],
  ['second', 1],
] as const

/** A problem in the form that its client can read. */
export function represent(problem: Problem, headers: IncomingHttpHeaders, waitSeconds?: number): Representation {
  const { accept = '', 'sec-fetch-mode': mode = 'navigate' } = headers
  // Browsers send Sec-Fetch-Mode only to secure origins.
  if (accept.startsWith('text/html') && mode === 'navigate' && !accept.includes('json')) {
    const page = pageOf(problem, waitSeconds)
    return { type: 'text/html; charset=utf-8', body: page, length: `${page.length}` }
  }
  // Octokit asks for `application/vnd.github.v3+json`, and takes problem+json for binary data.
  const type = accept.includes('+json') && !accept.includes(PROBLEM_TYPE) ? 'application/json' : PROBLEM_TYPE
  return { type, body: problem.body, length: problem.length }
}

/** Nothing in it comes from the request, and a limit's name holds no markup. */
function pageOf({ status, reason, detail }: Problem, waitSeconds: number | undefined): string {
  const advice = waitSeconds === undefined ? '' : `<p>Try again in ${inWords(waitSeconds)}.</p>\n`
  return `<!doctype html>
<html lang="en">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="color-scheme" content="light dark">
<title>${status} ${reason}</title>
<body style="font-family: system-ui, sans-serif; max-width: 36em; margin: 4em auto; padding: 0 1em">
<h1>${reason}</h1>
<p>${detail}</p>
${advice}`
}

/** Rounded up, in the largest unit of which there are at least two. */
function inWords(seconds: number): string {
  const [unit, length] = UNITS.find(([, each]) => seconds >= 2 * each) ?? UNITS[3]
  const count = Math.ceil(seconds / length)
  return `${count} ${unit}${count === 1 ? '' : 's'}`
}
