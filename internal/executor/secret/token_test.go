package secret

import (
	"crypto/sha256"
	"crypto/sha512"
	"encoding/base64"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// noise is made-up key material.
func noise(n int) string {
	var text string
	for i := 0; len(text) < n; i++ {
		sum := sha512.Sum512([]byte{byte(n), byte(i)})
		text += strings.NewReplacer("+", "", "/", "").Replace(base64.RawStdEncoding.EncodeToString(sum[:]))
	}
	return text[:n]
}

func shown(text string) string { return replace(text, Find([]byte(text))) }

func TestTokensAreFoundWhereverTheyStand(t *testing.T) {
	hex := fmt.Sprintf("%x", sha256.Sum256(nil))
	for _, token := range []string{
		"ghp_" + noise(36), "github_pat_" + noise(82), "glpat-" + noise(20), "npm_" + noise(36), "sk-ant-api03-" + noise(93) + "AA", "sk-proj-" + noise(48),
		"AKIA" + strings.ToUpper(noise(16)), "AIza" + noise(35), "xoxb-1234567890-1234567890-" + noise(24), "sk_live_" + noise(24), "dop_v1_" + hex,
		"SG." + noise(22) + "." + noise(43), "shpat_" + hex[:32], "eyJ" + noise(30) + ".eyJ" + noise(60) + "." + noise(43), "pdk_at.c_abc." + noise(26),
	} {
		for _, place := range []string{"%s", "TOKEN=%s\n", `{"a":"%s","b":1}`, "https://me:%s@host.test/", "(%s), and"} {
			if got := shown(fmt.Sprintf(place, token)); got != fmt.Sprintf(place, Masked) {
				t.Errorf("got %s", got)
			}
		}
		if start := "is " + token[:16]; Pending([]byte(start)) != len("is ") {
			t.Errorf("%q would be shown before its end", start)
		}
	}
	for _, f := range slices.Concat(ownFormats, publicFormats) {
		regexp.MustCompile(f.pattern)
	}
}

func TestOrdinaryOutputStays(t *testing.T) {
	var text strings.Builder
	for i := range 3000 {
		sum := sha512.Sum512(fmt.Append(nil, i))
		fmt.Fprintf(&text, "%x %x sha256:%X %x-%x-%x h1:%s sha512-%s\n", sum[:20], sum[:32], sum[32:], sum[:4], sum[4:6], sum[6:16],
			base64.StdEncoding.EncodeToString(sum[:32]), base64.StdEncoding.EncodeToString(sum[:]))
	}
	text.WriteString("s.someVeryLongMethodNameHere() class=sk-circle-bounce-delay-animation npm_config_user_agent_and_more password: hunter2\n" +
		"-----BEGIN CERTIFICATE-----\n" + noise(64) + "\n-----END CERTIFICATE-----\n" + `const a, b = "-----BEGIN PRIVATE KEY-----", "-----END PRIVATE KEY-----"`)
	if spans := Find([]byte(text.String())); len(spans) > 0 {
		t.Errorf("%d were masked, first %s", len(spans), text.String()[spans[0].From:spans[0].To])
	}
	for _, prompt := range []string{">>> os.path", "Enter the key", "commit 4b1d", "$ echo asia", "eye"} {
		if Pending([]byte(prompt)) != len(prompt) {
			t.Errorf("%q would be held back", prompt)
		}
	}
}

func TestAPrivateKeyIsMaskedInAnyDress(t *testing.T) {
	const begin, end = "-----BEGIN RSA PRIVATE KEY-----", "-----END RSA PRIVATE KEY-----"
	body := []string{noise(64), noise(65)[:64], "tail12=="}
	for _, form := range [][2]string{{"", "\n"}, {"", "\r\n"}, {"-", "\n"}, {"keys/id:7:", "\n"}, {"    ", "\n"}, {"", `\n`}, {"", " "}} {
		lines := slices.Concat([]string{begin}, body, []string{end})
		got := shown(form[0] + strings.Join(lines, form[1]+form[0]) + form[1] + noise(40))
		if !strings.HasSuffix(got, end+form[1]+noise(40)) || slices.ContainsFunc(body, func(line string) bool { return strings.Contains(got, line[:6]) }) {
			t.Errorf("%q: got %q", form, got)
		}
	}
	cutShort := begin + "\nProc-Type: 4,ENCRYPTED\nDEK-Info: AES-128-CBC," + noise(32) + "\n\n" + noise(64) + "\n"
	if got := shown(cutShort + "$ ls\na\nb\nc\n" + noise(40)); !strings.HasSuffix(got, Masked+"\n$ ls\na\nb\nc\n"+noise(40)) {
		t.Errorf("got %q", got)
	}
	if Pending([]byte(cutShort+"abc")) != len(cutShort) {
		t.Error("the start of a key's next line would be shown")
	}
}

func TestLookalikesStay(t *testing.T) {
	for _, text := range []string{
		"feature/sk-1234-add-the-new-login-page-now", "xoxo-gossip-girl-fan",
		"a.go:1:const header = \"-----BEGIN RSA " + "PRIVATE KEY-----\"\nsrc/main/java/com/example/Keys.java:12:x\n" + strings.Repeat("9f86d081", 8) + "\n",
	} {
		if spans := Find([]byte(text)); len(spans) > 0 {
			t.Errorf("%q has %v", text, spans)
		}
	}
}
