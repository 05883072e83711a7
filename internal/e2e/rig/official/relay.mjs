// Signs in at a gateway and runs a job, with the consent form posted as a browser would.
// Usage: node relay.mjs URL PAIRING_CODE COMMAND. Prints the tokens and the job's reply.
import assert from "node:assert/strict";
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";

const [url, code, command] = process.argv.slice(2);
const redirectUrl = "http://127.0.0.1/callback";
const saved = {};
const authProvider = {
  redirectUrl,
  clientMetadata: { client_name: "relayed", redirect_uris: [redirectUrl] },
  clientInformation: () => saved.client,
  saveClientInformation: (client) => (saved.client = client),
  tokens: () => saved.tokens,
  saveTokens: (tokens) => (saved.tokens = tokens),
  codeVerifier: () => saved.verifier,
  saveCodeVerifier: (verifier) => (saved.verifier = verifier),
  discoveryState: () => saved.discovery,
  saveDiscoveryState: (state) => (saved.discovery = state),
  redirectToAuthorization: (to) => (saved.authorization = to),
};

let transport;
async function connect() {
  const client = new Client({ name: "relayed", version: "1" });
  await client.connect((transport = new StreamableHTTPClientTransport(new URL(url), { authProvider })));
  return client;
}
const refusal = await connect().catch((error) => error);
assert.ok(saved.authorization, refusal);
assert.equal((await fetch(saved.authorization)).status, 200);
const body = new URLSearchParams([...saved.authorization.searchParams, ["code", code]]);
const consent = await fetch(new URL("/oauth/consent", url), { method: "POST", body, redirect: "manual" });
await transport.finishAuth(new URL(consent.headers.get("location")).searchParams);

const client = await connect();
const result = await client.callTool({ name: "job_run", arguments: { command } });
console.log(JSON.stringify({ access: saved.tokens.access_token, refresh: saved.tokens.refresh_token, reply: result.content[0].text }));
await client.close();
