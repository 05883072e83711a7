package main

import (
	"bytes"
	"text/template"

	"paddock/internal/paths"
)

// homebrewNames are its words for Go's systems and processors.
var homebrewNames = map[string]string{"darwin": "macos", "linux": "linux", "amd64": "intel", "arm64": "arm"}

func (r release) formula(builds []build, made tree) (file, error) {
	type archive struct{ Processor, URL, SHA256 string }
	type system struct {
		Name     string
		Archives []archive
	}
	var systems []system
	for _, goos := range []string{"darwin", "linux"} {
		s := system{Name: homebrewNames[goos]}
		for _, b := range builds {
			if b.os == goos {
				s.Archives = append(s.Archives, archive{homebrewNames[b.arch], r.downloadBase + "/" + b.archiveName(), made.sum(b.archiveName())})
			}
		}
		if len(s.Archives) > 0 {
			systems = append(systems, s)
		}
	}
	formula, err := template.ParseFiles("deploy/homebrew/paddock.rb.tmpl")
	if err != nil {
		return file{}, err
	}
	var out bytes.Buffer
	err = formula.Execute(&out, struct {
		Summary, Homepage, Version string
		Systems                    []system
		Programs                   []string
	}{summary, r.homepage, r.version, systems, paths.Programs})
	return file{path: "paddock.rb", content: out.Bytes()}, err
}
