// Fixes a failing Go test through Paddock, as an agent would.
// Usage: node fix-test.mjs PROTOCOL GATEWAY WORKSPACE. Prints the edit's receipt.
import assert from "node:assert/strict";
import { Client } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";

const [protocol, gateway, workspace] = process.argv.slice(2);
const client = new Client(
  { name: "fix-test", version: "1" },
  protocol === "2026-07-28" ? { versionNegotiation: { mode: "auto" } } : {},
);
await client.connect(
  new StdioClientTransport({ command: gateway, args: ["stdio", "--workspace", workspace], env: process.env }),
);
assert.equal(client.getNegotiatedProtocolVersion(), protocol);

async function call(name, args, options) {
  const result = await client.callTool({ name, arguments: args }, options);
  const text = result.content[0].text;
  assert.ok(!result.isError, `${name} failed: ${text}`);
  assert.equal(result.structuredContent, undefined);
  const [head, ...body] = text.split("\n");
  return { ...JSON.parse(head), body: body.join("\n"), receipt: result._meta["paddock/receipt"] };
}

async function run(command) {
  let job = await call("job_run", { command });
  let output = job.body;
  while (job.state === "running") {
    job = await call("job_read", { job_id: job.job_id, cursor: job.next_cursor });
    output += job.body;
  }
  return { code: job.exit_code, output };
}

const { tools } = await client.listTools();
for (const name of ["workspace_info", "file_read", "file_search", "file_edit", "job_run", "job_read"]) {
  assert.ok(tools.some((tool) => tool.name === name), `no tool ${name}`);
}
assert.deepEqual((await call("workspace_info", {})).workspaces[0].rule_files, ["AGENTS.md"]);

const failing = await run("go test ./...");
assert.equal(failing.code, 1, failing.output);
assert.match(failing.output, /--- FAIL: TestTotal/);

const [path, line] = (await call("file_search", { pattern: "func Total\\(" })).body.split(":");
const source = await call("file_read", { path, start_line: Number(line) });
assert.match(source.body, /total -= price/);
const edit = await call("file_edit", {
  edits: [{ path, old: "total -= price", new: "total += price", expected_sha256: source.sha256 }],
});
assert.match(edit.body, /^\+\t\ttotal \+= price$/m);

const passing = await run("go test ./...");
assert.equal(passing.code, 0, passing.output);
assert.match(passing.output, /^ok\s+example\.com\/shop/m);

// A long call reports progress, and cancelling it ends the job that nobody else knows of.
const cancel = new AbortController();
await assert.rejects(call("job_run", { command: "sleep 600" }, { signal: cancel.signal, onprogress: () => cancel.abort() }));
assert.ok(cancel.signal.aborted, "no progress came");
for (const deadline = Date.now() + 20000; (await call("job_list", {})).running > 0; ) {
  assert.ok(Date.now() < deadline, "the cancelled job is still running");
}

await client.close();
console.log(JSON.stringify(edit.receipt));
