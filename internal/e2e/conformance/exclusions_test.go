//go:build conformance

package conformance

// required must each have passed a check, so that a run which tested nothing fails.
var required = map[string][]string{
	"2025-11-25": {
		"server-initialize", "server-session-lifecycle", "ping", "tools-list", "server-sse-multiple-streams", "dns-rebinding-protection",
		"authorization-server-metadata-endpoint", "authorization-code-grant",
	},
	"2026-07-28": {
		"server-stateless", "tools-list", "caching", "http-header-validation", "server-sse-multiple-streams", "dns-rebinding-protection",
		"authorization-server-metadata-endpoint", "authorization-code-grant",
	},
}

// exclusions match SCENARIO:CHECK. Every other check must pass, and so must be neither skipped nor a warning.
var exclusions = []struct {
	why      string
	patterns []string
}{
	{"it calls a fixture tool of the suite's, such as test_simple_text", []string{
		"tools-call-*", "elicitation-*", "json-schema-2020-12:*",
		"input-required-result-basic-*", "input-required-result-capability-check:*", "input-required-result-ignore-extra-params:*",
		"input-required-result-missing-input-response:*", "input-required-result-multi*", "input-required-result-request-state:*",
		"input-required-result-result-type:*", "input-required-result-tampered-state:*",
		"server-stateless:*-rejects-undeclared-capability", "server-stateless:*-missing-capability-http-400",
		"server-stateless:*-no-independent-requests-on-stream", "server-stateless:*-no-log-without-loglevel",
	}},
	{"it needs a fixture tool with an x-mcp-header argument", []string{"http-custom-header-server-validation:*"}},
	{"it needs the suite's fixture prompts or resources, and Paddock declares neither capability", []string{
		"prompts-*", "resources-*", "completion-complete:*", "sep-2164-resource-not-found:*", "input-required-result-non-tool-request:*",
		"caching:*-prompts-*", "caching:*-resources-*", "server-stateless:*-prompts-list-changed-on-subscription",
	}},
	{"it needs the deprecated logging capability, which Paddock does not declare", []string{"logging-set-level:*"}},
	{"the suite skips it for a server whose tool list never changes", []string{"server-stateless:*-tools-list-changed-on-subscription"}},
}
