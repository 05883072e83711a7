package secret_test

import (
	"strings"
	"testing"

	"paddock/internal/executor/secret"
)

func TestMask(t *testing.T) {
	// Each % stands for the secret, which is built here so that no scanner finds one in this file.
	body := strings.Repeat("Ab3", 12)
	for text, value := range map[string]string{
		"git clone https://me:%@example.com/a.git":                  "p@ss",
		"git clone https://%@example.com/a.git":                     "ghp_" + body,
		"curl -H 'Authorization: Bearer %' example":                 body,
		`curl -H "authorization: basic %" example`:                  body + "==",
		"curl -s -u me:% example":                                   "hunter2",
		"DB_PASSWORD=% make":                                        "hunter2",
		"export AWS_SECRET_ACCESS_KEY='%'":                          "two words",
		`{"api_key":"%","other":1}`:                                 "hunter2",
		`curl -d "{\"api_key\": \"%\",\"a\":1}"`:                    "hunter2",
		`"{\\\"password\\\":\\\"%\\\"}"`:                            "hunter2",
		`{\"Authorization\": \"Basic %\"}`:                          body,
		`{"token" : "%"}`:                                           "hunter2",
		"mysql -p% shop":                                            "hunter2",
		"/usr/bin/mysqldump -u root \\\n -P3306 -p'%' shop; ls -pa": "two words",
		"sshpass -p % ssh box":                                      "hunter2",
		"tool --client-secret % --verbose":                          "hunter2",
		"https://example.com/?access_token=%&page=2":                body,
		"echo %": "sk-" + body,
		"id %.":  "AKIA" + strings.Repeat("A1", 8),
		"a % b":  "-----BEGIN " + "RSA PRIVATE KEY-----\n" + body + "\n-----END RSA PRIVATE KEY-----",
		"jwt %":  "eyJ" + body + ".eyJ" + body + "." + body,
	} {
		if got, want := secret.Mask(strings.Replace(text, "%", value, 1)), strings.Replace(text, "%", "[masked]", 1); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestOrdinaryTextStays(t *testing.T) {
	for _, text := range []string{
		"git show 9c1f2a7be0d34c5566778899aabbccddeeff0011", "go test ./token/... -run TestPassword",
		"https://example.com:8080/a@b", "TOKEN=$TOKEN make", "if token == nil {", "mkdir task-list-for-the-next-big-release",
		"mysql -u root -p shop", "mysql --port 3306; mkdir -pv a", "mysql -p$PASSWORD", "mysql -p$(rm -rf src)",
		`TOKEN=\" rm -rf src \"`, `echo "token=\"" ; rm -rf src ; echo "\""`,
		// Masking must not become a way to keep a command out of the log.
		"TOKEN=$(rm -rf src) make", `TOKEN="$(rm -rf src)" make`, "TOKEN=`rm` make", `echo "token=" ; rm -rf src ; echo "x"`,
		"echo -----BEGIN " + "PRIVATE KEY-----; rm -rf src",
	} {
		if got := secret.Mask(text); !strings.Contains(got, "rm -rf src") && got != text {
			t.Errorf("%q became %q", text, got)
		}
	}
}
