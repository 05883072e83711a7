// Command dist turns built programs into what is installed and what is released.
// The Makefile runs it, at the top of the checkout.
//
// Its output depends only on the checkout, its flags and the Go toolchain: never
// on the clock, the directory, the user or the umask.
package main

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"
)

const (
	summary     = "Let MCP clients edit files, run commands and use git inside an OS sandbox"
	description = "Paddock lets an MCP client edit files, run commands and use git on your\n" +
		"computer. The operating system confines that work to a workspace, only you\n" +
		"can widen it, and every act is recorded in a hash chain."
)

// release is what the Makefile says of one.
type release struct {
	version, homepage, downloadBase, registryName, maintainer string
	// date is that of every file. It must grow from release to release, since a newer program replaces an idle executor.
	date time.Time
}

func main() {
	log.SetFlags(0)
	if err := run(os.Args[1:]); err != nil {
		log.Fatal("dist: ", err)
	}
}

func run(args []string) error {
	var r release
	flags := flag.NewFlagSet("dist", flag.ContinueOnError)
	flags.StringVar(&r.version, "version", "", "the programs' semantic version")
	flags.StringVar(&r.homepage, "homepage", "", "the project's page")
	flags.StringVar(&r.downloadBase, "download-base", "", "the URL under which the files will be published")
	flags.StringVar(&r.registryName, "registry-name", "", "the server's name in the MCP registry")
	flags.StringVar(&r.maintainer, "maintainer", "", "the packages' maintainer, as NAME <ADDRESS>")
	seconds := flags.Int64("date", 0, "the time of every file, in seconds since 1970")
	if err := flags.Parse(args); err != nil {
		return err
	}
	r.date, r.downloadBase = time.Unix(*seconds, 0).UTC(), strings.TrimSuffix(r.downloadBase, "/")
	switch args = flags.Args(); {
	case len(args) == 1 && args[0] == "check":
		return r.check()
	case len(args) == 3 && args[0] == "stage":
		b, err := r.load(args[2])
		if err != nil {
			return err
		}
		files, err := b.installable()
		if err != nil {
			return err
		}
		return files.write(args[1])
	case len(args) >= 3 && args[0] == "pack":
		if err := r.check(); err != nil {
			return err
		}
		return r.pack(args[1], args[2:])
	}
	return errors.New("the usage is dist FLAG... check | stage OUT BIN | pack OUT BIN, with one BIN for each platform")
}

// check keeps out whatever would be syntax in a formula or a control file, or be refused by the registry.
func (r release) check() error {
	const url = `https://[\w.-]+(:\d+)?(/[\w.~%+/-]*)?`
	for _, rule := range []struct{ variable, value, pattern, example string }{
		{"VERSION", r.version, `\d+\.\d+\.\d+(-[0-9A-Za-z.]+)?(\+[0-9A-Za-z.]+)?`, "1.2.3"},
		{"HOMEPAGE", r.homepage, url, "https://example.com/paddock"},
		{"DOWNLOAD_BASE", r.downloadBase, url, "https://example.com/paddock/v1.2.3"},
		{"REGISTRY_NAME", r.registryName, `[a-zA-Z0-9.-]+/[a-zA-Z0-9._-]+`, "com.example/paddock"},
		{"MAINTAINER", r.maintainer, `[^<>$\pC]+ <[^<>@$\s]+@[^<>@$\s]+>`, "'Name <name@example.com>'"},
	} {
		if !regexp.MustCompile(`^` + rule.pattern + `$`).MatchString(rule.value) {
			return fmt.Errorf("%s is %q; it must be like %s", rule.variable, rule.value, rule.example)
		}
	}
	return nil
}

// pack writes every file of a release into out, or none.
func (r release) pack(out string, dirs []string) error {
	var builds []build
	for _, dir := range dirs {
		b, err := r.load(dir)
		if err != nil {
			return err
		}
		builds = append(builds, b)
	}
	makers := []func() (file, error){func() (file, error) { return r.bundle(builds) }}
	for _, b := range builds {
		makers = append(makers, b.archive, map[string]func() (file, error){"darwin": b.app, "linux": b.deb}[b.os])
	}
	made, errs := make(tree, len(makers)), make([]error, len(makers))
	var making sync.WaitGroup
	for i, maker := range makers {
		making.Go(func() { made[i], errs[i] = maker() })
	}
	making.Wait()
	if err := errors.Join(errs...); err != nil {
		return err
	}
	formula, formulaErr := r.formula(builds, made)
	listing, listingErr := r.listing(made)
	if err := errors.Join(formulaErr, listingErr); err != nil {
		return err
	}
	made = append(made, formula, listing).sorted()
	var sums bytes.Buffer
	for _, f := range made {
		fmt.Fprintf(&sums, "%s  %s\n", made.sum(f.path), f.path)
	}
	if err := append(made, file{path: "SHA256SUMS", content: sums.Bytes()}).write(out); err != nil {
		return err
	}
	fmt.Printf("Wrote %d files and their checksums to %s.\n", len(made), filepath.Clean(out))
	if strings.Contains(r.homepage+r.downloadBase+r.registryName+r.maintainer, "invalid") {
		fmt.Println("Some hold placeholders. To publish them, set HOMEPAGE, REGISTRY_NAME and MAINTAINER; see docs/install.md.")
	}
	return nil
}

func (t tree) sum(path string) string {
	at := slices.IndexFunc(t, func(f file) bool { return f.path == path })
	return fmt.Sprintf("%x", sha256.Sum256(t[at].content))
}
