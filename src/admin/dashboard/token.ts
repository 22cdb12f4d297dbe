const STORAGE_KEY = 'spillway-token'

/** Takes the token from a link such as the demo prints. A fragment is never sent to a server. */
function takeFromLink(): void {
  const token = new URLSearchParams(location.hash.slice(1)).get('token')
  if (token === null) return
  keepToken(token)
  history.replaceState(null, '', location.pathname)
}

export function keepToken(token: string): void {
  sessionStorage.setItem(STORAGE_KEY, token.trim())
}

export function hasToken(): boolean {
  takeFromLink()
  return sessionStorage.getItem(STORAGE_KEY) !== null
}

/** Forgets the token if the gateway turns it down. */
export async function callApi(path: string, method = 'GET', body?: object): Promise<Response> {
  const token = sessionStorage.getItem(STORAGE_KEY) ?? ''
  // A header cannot carry every character. What is replaced here could not have matched.
  const authorization = `Bearer ${token.replace(/[^ -~]/g, '?')}`
  const response = await fetch(`api/${path}`, {
    method,
    headers: { authorization, 'content-type': 'application/json' },
    body: JSON.stringify(body),
    signal: AbortSignal.timeout(5000),
  })
  if (response.status === 401) sessionStorage.removeItem(STORAGE_KEY)
  return response
}
