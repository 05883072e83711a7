// Package runtimes lists the agent programs and model APIs that jobs are kept
// from, so that a model cannot hand its work, or the workspace, to another one.
// It is pure: toolchain enforces the programs, and egress the hosts.
package runtimes

import (
	"regexp"
	"slices"
	"strings"
	"sync"

	"paddock/internal/fault"
	"paddock/internal/pb"
)

// builtIn leaves out names that ordinary tools have too, such as goose and q, and
// hosts that serve more than models. An entry with a dot is a host.
var builtIn = []string{
	"aichat", "aider", "auggie", "claude", "cline", "codex", "cursor-agent", "gemini", "kiro-cli", "llama-cli", "llama-server",
	"llm", "lms", "ollama", "opencode", "openhands", "plandex", "qwen", "sgpt",

	"api.anthropic.com", "claude.ai", "api.openai.com", "chatgpt.com", "*.openai.azure.com", "*.services.ai.azure.com",
	"*.api.openai.com", "*.inference.ai.azure.com", "*.models.ai.azure.com", "bedrock-runtime*.*.amazonaws.com", "api-inference.huggingface.co",
	"generativelanguage.googleapis.com", "aiplatform.googleapis.com", "*-aiplatform.googleapis.com", "cloudcode-pa.googleapis.com",
	"*.githubcopilot.com", "models.github.ai", "*.cursor.sh", "openrouter.ai", "router.huggingface.co", "ollama.com",
	"api.cerebras.ai", "api.cohere.ai", "api.cohere.com", "api.deepinfra.com", "api.deepseek.com", "api.fireworks.ai", "api.groq.com",
	"api.mistral.ai", "api.moonshot.ai", "api.perplexity.ai", "api.together.ai", "api.together.xyz", "api.x.ai", "api.z.ai",
	"dashscope.aliyuncs.com", "dashscope-intl.aliyuncs.com",
}

// Denied returns what a workspace's jobs are kept from, sorted. A host stands
// for all its ports, and may hold wildcards.
func Denied(settings *pb.ModelRuntimes) (programs, hosts []string) {
	if settings.GetAllowed() {
		return nil, nil
	}
	kept := slices.DeleteFunc(slices.Clone(builtIn), func(entry string) bool { return slices.Contains(settings.GetRemoved(), entry) })
	for _, entry := range slices.Compact(slices.Sorted(slices.Values(append(kept, settings.GetAdded()...)))) {
		if strings.Contains(entry, ".") {
			hosts = append(hosts, entry)
		} else {
			programs = append(programs, entry)
		}
	}
	return programs, hosts
}

// BuiltIn reports whether a canonical entry is on the list by default.
func BuiltIn(entry string) bool { return slices.Contains(builtIn, entry) }

var (
	programName = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`^\w[\w+@-]{0,99}$`)
	})
	// The last label starts with a letter, which an address's does not.
	hostName = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`^([a-z0-9_*][a-z0-9_*-]{0,62}\.)+[a-z][a-z0-9-]{0,62}$`)
	})
)

// Canonical returns an entry as it is stored: a program's name as it is, and a host's in lower case.
func Canonical(entry string) (string, error) {
	const maxHostLength = 253
	if programName().MatchString(entry) {
		return entry, nil
	}
	if host := strings.ToLower(strings.TrimSuffix(entry, ".")); len(host) <= maxHostLength && hostName().MatchString(host) && !strings.Contains(host, "**") {
		return host, nil
	}
	return "", fault.New(fault.InvalidArgument, "%.300q is neither a program's name nor a host's", entry).
		WithHint("give a program without its directory, or an ASCII host name without a scheme or port, such as api.example.com or *.example.com")
}
