// A request keeps its Idempotency-Key, also across a reload, until the service has answered it.

export const randomKey = () => crypto.getRandomValues(new Uint32Array(4)).join("-"); // `randomUUID` needs HTTPS

/** Stored in place of the request, whose body may hold a secret. */
const checksum = (text) => [...text].reduce((sum, each) => (Math.imul(sum, 31) + each.codePointAt(0)) | 0, 0);

export async function withKey(request, send) {
  const name = `idempotency ${checksum(JSON.stringify(request))}`;
  const key = sessionStorage.getItem(name) ?? randomKey();
  sessionStorage.setItem(name, key);
  const reply = await send(key); // after a failure the key stays, since the request may have done its work
  sessionStorage.removeItem(name);
  return reply;
}
