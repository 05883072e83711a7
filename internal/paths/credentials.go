package paths

import "path/filepath"

var credentialStores = []string{
	".ssh", ".gnupg", ".aws", ".azure", ".kube", ".docker", ".password-store", ".pki",
	".netrc", ".git-credentials", ".npmrc", ".yarnrc.yml", ".pypirc", ".pgpass", ".vault-token",
	".cargo/credentials", ".cargo/credentials.toml", ".gem/credentials",
	".m2/settings.xml", ".m2/settings-security.xml", ".gradle/gradle.properties",
	".terraform.d/credentials.tfrc.json", ".codex/auth.json", ".claude/.credentials.json",
	".config/gcloud", ".config/gh", ".config/glab-cli", ".config/git/credentials", ".config/op",
	".config/google-chrome", ".config/chromium", ".config/BraveSoftware", ".config/microsoft-edge", ".mozilla",
	".local/share/keyrings", ".local/share/kwalletd",
	"Library/Keychains", "Library/Cookies", "Library/Safari",
	"Library/Application Support/Google/Chrome", "Library/Application Support/Firefox",
	"Library/Application Support/BraveSoftware", "Library/Application Support/Microsoft Edge",
}

// CredentialStores lists the files and directories under home that hold the
// operator's credentials. No workspace and no job may include one.
func CredentialStores(home string) []string {
	stores := make([]string, len(credentialStores))
	for i, name := range credentialStores {
		stores[i] = filepath.Join(home, name)
	}
	return stores
}
