export const JSON_TYPE = { 'content-type': 'application/json' }
export const FORM = { 'content-type': 'application/x-www-form-urlencoded' }
export const MULTIPART = { 'content-type': 'multipart/form-data; boundary=B' }

export const part = (name, value, more = '') => `Content-Disposition: form-data; name="${name}"${more}\r\n\r\n${value}`
export const multipart = (...parts) => `${parts.map((each) => `--B\r\n${each}\r\n`).join('')}--B--\r\n`
