// Pages under different prefixes of one origin may be different applications.
const tokenKey = `millrace-token:${location.pathname}`;
const timeout = 15_000;

export const hasToken = () => sessionStorage.getItem(tokenKey) !== null;

export const setToken = token => sessionStorage.setItem(tokenKey, token);

// A link may bring the token in its fragment, which a browser never sends. It reports whether there was one.
export function takeTokenFromLink() {
  const token = location.hash.match(/^#token=([!-~]+)$/)?.[1];
  if (!token) return false;
  setToken(token);
  history.replaceState(null, '', location.pathname);
  return true;
}

// A failure has a short title, a sentence that says what it means, and the status if there was one.
const failure = (title, meaning, status) => Object.assign(new Error(meaning), { title, status });

function parse(text) {
  try {
    return JSON.parse(text);
  } catch {
    return undefined; // A proxy or a middleware may answer with anything.
  }
}

// explain says what an answer other than the route's own means. A foreign page's text is never shown.
function explain({ type, status, ok }, body) {
  const signIn = 'Reload the page to sign in again';
  if (type === 'opaqueredirect') return failure('Signed out', `A proxy or a middleware redirects the request, most likely to its sign-in page. ${signIn}`);
  if (status === 403) {
    return failure('Access refused', 'A proxy or a middleware forbids the request (403). It is not the token that was refused: sign in again, or ask for access', status);
  }
  if (typeof body?.error === 'string' && 'retryable' in body) return failure('Refused', `The instance says: ${body.error}`, status);
  if (ok) return failure('Not the dashboard', `A proxy has sent a page of its own in place of the data. ${signIn}`, status);
  if ([502, 503, 504].includes(status)) {
    return failure('No connection', `A proxy answers in the instance's place (${status}): the instance is down, or the proxy cannot reach it`, status);
  }
  return failure('No connection', `Something other than the instance answers (${status}): check the proxy's route to it`, status);
}

// get returns a route's JSON as text, or throws a failure.
export async function get(path) {
  const headers = hasToken() ? { Authorization: `Bearer ${sessionStorage.getItem(tokenKey)}` } : {};
  let response, text;
  try {
    response = await fetch(path, { headers, redirect: 'manual', signal: AbortSignal.timeout(timeout) });
    text = await response.text();
  } catch {
    throw noAnswer();
  }
  if (response.ok && response.headers.get('Content-Type')?.startsWith('application/json')) return text;
  throw explain(response, parse(text));
}

export const noAnswer = () => failure('No connection', 'This instance does not answer');
