import { chromium } from 'playwright-core'
import { afterAll, beforeAll, expect, onTestFinished } from 'vitest'
import { findProgram } from '../support/programs.mjs'

const QUIET = ['--disable-gpu', '--disable-quic', '--disable-background-networking', '--disable-component-update']

export const soon = (read) => expect.poll(read, { timeout: 40_000 })

/** One Chromium for the file. The function that it returns opens a page, and notes the page's errors and requests. */
export function useBrowser() {
  let browser
  beforeAll(async () => {
    browser = await chromium.launch({ executablePath: findProgram('chromium'), args: QUIET })
  })
  afterAll(() => browser.close())

  return async function open(url, options = {}) {
    const page = await browser.newPage(options)
    onTestFinished(() => page.close())
    const errors = []
    const requests = []
    page.on('pageerror', (error) => errors.push(error.message))
    page.on('console', (message) => message.type() === 'error' && errors.push(message.text()))
    page.on('request', (request) => requests.push(request.url()))
    const response = await page.goto(url)
    return { page, errors, requests, response, text: (selector) => page.innerText(selector) }
  }
}
