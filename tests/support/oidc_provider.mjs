// A certified OpenID Connect provider on loopback. Any password is right.
// Its argument is JSON: { port, clients, audience, groups }, where `groups` has a list for each email.
import { createServer } from "node:http";
import { text } from "node:stream/consumers";

import Provider from "oidc-provider";

const { port, clients, audience, groups = {} } = JSON.parse(process.argv[2]);

const page = (body) => `<!doctype html><title>Issuer</title><link rel="icon" href="data:,"><h1>Issuer</h1>${body}`;
const asking = (form, label) => (context, fields) => {
  context.body = page(`${fields}<button form="${form}">${label}</button>`);
};

const provider = new Provider(`http://127.0.0.1:${port}`, {
  clients,
  claims: { email: ["email", "email_verified", "groups"] },
  conformIdTokenClaims: false, // as Keycloak, Okta and Google do, it puts the email in the ID token
  features: {
    // Its own pages fetch a font from the internet.
    devInteractions: { enabled: false },
    deviceFlow: {
      enabled: true,
      userCodeInputSource: asking("op.deviceInputForm", "Continue"),
      userCodeConfirmSource: asking("op.deviceConfirmForm", "Confirm"),
      successSource: (context) => void (context.body = page("<p>Signed in.")),
    },
    revocation: { enabled: true },
    clientCredentials: { enabled: true },
    // A machine's access token is a JWT for the service, and a person's is opaque.
    resourceIndicators: {
      enabled: true,
      defaultResource: (context) => (context.oidc.params.grant_type === "client_credentials" ? "urn:api" : undefined),
      getResourceServerInfo: () => ({ audience, scope: "", accessTokenFormat: "jwt" }),
    },
  },
  issueRefreshToken: () => true, // as Keycloak does, without the scope offline_access
  rotateRefreshToken: true,
  findAccount: (_, email) => ({
    accountId: email,
    claims: () => ({ sub: email, email, email_verified: true, groups: groups[email] }),
  }),
});

const FORM = page(`<form method="post"><label>Email <input name="email"></label>
<button>Continue</button><button name="decline" value="yes">Decline</button></form>`);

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
