// Connects to a gateway as a hosted client would, with a person at a real browser.
// Usage: node remote.mjs PROTOCOL URL CHROMIUM PAIRING_CODE [SCREENSHOT].
// It prints "connected", and goes on when it reads a line: the daemons restart in between.
import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import { Client, StreamableHTTPClientTransport, UnauthorizedError } from "@modelcontextprotocol/client";
import { chromium } from "playwright-core";

const [protocol, url, browserPath, pairingCode, screenshot] = process.argv.slice(2);
const issuer = new URL(url).origin;
const name = `<img src=x onerror=alert(1)> "Tools" & more`;

async function serve(handler) {
  const server = createServer(handler).listen(0, "127.0.0.1").unref();
  await once(server, "listening");
  return `http://127.0.0.1:${server.address().port}`;
}

// The callback leads on to a second origin, as hosted clients' do.
let callback;
const home = await serve((request, response) => {
  response.setHeader("Content-Type", "text/html");
  const target = new URL(request.url, issuer).searchParams.get("of")?.replaceAll("&", "&amp;");
  const pages = {
    frame: `<iframe src="${target}"></iframe>`,
    post: `<form method=post action="${issuer}/oauth/consent">${[...new URL(saved.authorization).searchParams, ["code", pairingCode]]
      .map(([key, value]) => `<input name="${key}" value="${value.replaceAll('"', "&quot;")}">`)
      .join("")}<button>Go</button></form>`,
  };
  response.end(pages[request.url.slice(1).split("?")[0]] ?? "<h1>Welcome back</h1>");
});
const redirectUrl = `${await serve((request, response) => {
  callback = { method: request.method, params: new URL(request.url, home).searchParams };
  response.writeHead(302, { Location: home }).end();
})}/callback`;

const saved = {};
const authProvider = {
  redirectUrl,
  clientMetadata: { client_name: name, redirect_uris: [redirectUrl], grant_types: ["authorization_code", "refresh_token"] },
  state: () => `a state with "><b>signs & spaces`,
  clientInformation: () => saved.client,
  saveClientInformation: (client) => (saved.client = client),
  tokens: () => saved.tokens,
  saveTokens: (tokens) => (saved.tokens = tokens),
  codeVerifier: () => saved.verifier,
  saveCodeVerifier: (verifier) => (saved.verifier = verifier),
  discoveryState: () => saved.discovery,
  saveDiscoveryState: (state) => (saved.discovery = state),
  invalidateCredentials: () => delete saved.tokens,
  redirectToAuthorization: (to) => (saved.authorization = to.href),
};

let transport;
async function connect() {
  const client = new Client({ name: "remote", version: "1" }, protocol === "2026-07-28" ? { versionNegotiation: { mode: "auto" } } : {});
  await client.connect((transport = new StreamableHTTPClientTransport(new URL(url), { authProvider })));
  assert.equal(client.getNegotiatedProtocolVersion(), protocol);
  return client;
}
await assert.rejects(connect());
assert.ok(saved.authorization, "discovery and registration did not lead to the consent page");

const browser = await chromium.launch({
  executablePath: browserPath,
  args: ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE localhost, EXCLUDE 127.0.0.1"],
});
const page = await browser.newPage({ ignoreHTTPSErrors: true, viewport: { width: 360, height: 720 } });
page.on("dialog", () => assert.fail("the client's name ran as a script"));

await page.goto(`${home}/frame?of=${encodeURIComponent(saved.authorization)}`);
assert.equal(await page.frames()[1].locator("#code").count(), 0, "the page can be framed");
await page.goto(`${home}/post`);
const [posted] = await Promise.all([page.waitForResponse(`${issuer}/oauth/consent`), page.click("button")]);
assert.equal(posted.status(), 403, "the page can be posted to from elsewhere");
await page.waitForURL(`${issuer}/oauth/consent`);

await page.goto(saved.authorization);
assert.deepEqual((await page.locator("dd").allInnerTexts()).map((text) => text.split(" (")[0]), [name, "127.0.0.1"]);
assert.equal(await page.evaluate("document.documentElement.scrollWidth"), 360, "the page is wider than a phone");
assert.equal(await page.evaluate("getComputedStyle(document.querySelector('button')).cursor"), "pointer", "the policy blocks the style");
await page.fill("#code", "not the code");
await page.keyboard.press("Enter");
assert.match(await page.getByRole("alert").innerText(), /code is wrong/);
if (screenshot) await page.screenshot({ path: screenshot });
await page.fill("#code", ` ${pairingCode.toLowerCase().replaceAll("-", " ")} `);
const [answered] = await Promise.all([page.waitForResponse(`${issuer}/oauth/consent`), page.keyboard.press("Enter")]);
await page.getByText("Welcome back").waitFor();
await browser.close();
assert.deepEqual(
  [answered.status(), callback.method, callback.params.get("state"), callback.params.get("iss")],
  [303, "GET", authProvider.state(), issuer],
);

await transport.finishAuth(callback.params);
const client = await connect();
async function call(name, args, options) {
  const result = await client.callTool({ name, arguments: args }, options);
  const [head, ...body] = result.content[0].text.split("\n");
  assert.ok(!result.isError, head);
  return { ...JSON.parse(head), body: body.join("\n") };
}
assert.ok((await client.listTools()).tools.some((tool) => tool.name === "job_run"));
await call("file_write", { path: `${protocol}.txt`, content: "from afar\n" });

// Progress comes through the proxy as it happens, and cancelling ends the job.
const cancel = new AbortController();
await assert.rejects(call("job_run", { command: "sleep 600" }, { signal: cancel.signal, onprogress: () => cancel.abort() }));
assert.ok(cancel.signal.aborted, "no progress came");
for (const deadline = Date.now() + 20000; (await call("job_list", {})).running > 0; ) {
  assert.ok(Date.now() < deadline, "the cancelled job is still running");
}

console.log("connected");
await once(process.stdin, "data");
process.stdin.destroy();

// The same client goes on, and refreshes by itself once its access token has expired.
const before = saved.tokens;
delete saved.authorization;
for (const deadline = Date.now() + 30000; saved.tokens === before; await new Promise((done) => setTimeout(done, 100))) {
  assert.equal((await call("file_read", { path: `${protocol}.txt` })).body, "from afar\n");
  assert.ok(Date.now() < deadline, "the access token never expired");
}
assert.notEqual(saved.tokens.refresh_token, before.refresh_token);
assert.equal(saved.authorization, undefined, "the person was asked again");

const { revocation_endpoint } = saved.discovery.authorizationServerMetadata;
const body = new URLSearchParams({ token: saved.tokens.refresh_token, client_id: saved.client.client_id });
assert.equal((await fetch(revocation_endpoint, { method: "POST", body })).status, 200);
await assert.rejects(call("file_list", {}), UnauthorizedError);
assert.ok(saved.authorization, "the client was not sent back to the consent page");
await client.close();
