// Prints the command that a client would run for an unpacked bundle, as the format's own library works it out.
import { readFileSync } from "node:fs";
import { getMcpConfigForManifest } from "@anthropic-ai/mcpb";

const [extensionPath, ...workspaces] = process.argv.slice(2);
const manifest = JSON.parse(readFileSync(`${extensionPath}/manifest.json`, "utf8"));
const config = await getMcpConfigForManifest({ manifest, extensionPath, systemDirs: {}, userConfig: { workspaces }, pathSeparator: "/" });
console.log(JSON.stringify([config.command, ...config.args]));
