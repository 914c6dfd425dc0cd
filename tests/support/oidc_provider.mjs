// A certified OpenID Connect provider on loopback. Its argument is JSON: { port, clients }. Any password is right.
import { createServer } from "node:http";
import { text } from "node:stream/consumers";

import Provider from "oidc-provider";

const { port, clients } = JSON.parse(process.argv[2]);

const provider = new Provider(`http://127.0.0.1:${port}`, {
  clients,
  claims: { email: ["email", "email_verified"] },
  conformIdTokenClaims: false, // as Keycloak, Okta and Google do, it puts the email in the ID token
  features: { devInteractions: { enabled: false } }, // their pages fetch a font from the internet
  issueRefreshToken: () => true, // as Keycloak does, without the scope offline_access
  rotateRefreshToken: true,
  findAccount: (_, email) => ({ accountId: email, claims: () => ({ sub: email, email, email_verified: true }) }),
});

const FORM = `<!doctype html><title>Issuer</title><link rel="icon" href="data:,"><h1>Issuer</h1>
<form method="post"><label>Email <input name="email"></label>
<button>Continue</button><button name="decline" value="yes">Decline</button></form>`;

async function interact(request, response) {
  if (request.method === "GET") return response.setHeader("Content-Type", "text/html").end(FORM);
  const { params } = await provider.interactionDetails(request, response);
  const { email, decline } = Object.fromEntries(new URLSearchParams(await text(request)));
  const finish = (result) => provider.interactionFinished(request, response, result);
  if (decline) return finish({ error: "access_denied", error_description: "The user declined." });
  const grant = new provider.Grant({ accountId: email, clientId: params.client_id });
  grant.addOIDCScope(params.scope);
  return finish({ login: { accountId: email }, consent: { grantId: await grant.save() } });
}

const protocol = provider.callback();
createServer((request, response) =>
  (request.url.startsWith("/interaction/") ? interact : protocol)(request, response),
).listen(port, "127.0.0.1");
