import { existsSync } from 'node:fs'
import { delimiter, join, resolve } from 'node:path'

const OTHER_NAMES = {
  chromium: ['chromium-browser', 'google-chrome', '/Applications/Google Chrome.app/Contents/MacOS/Google Chrome'],
}

/** The full path of a program, or undefined when it is not installed. */
export function findProgram(name) {
  const folders = [...process.env.PATH.split(delimiter), join('/usr', 'sbin')]
  return [name, ...(OTHER_NAMES[name] ?? [])]
    .flatMap((candidate) => folders.map((folder) => resolve(folder, candidate)))
    .find((path) => existsSync(path))
}
