package main

import (
	"encoding/json"
	"slices"
	"strings"

	"paddock/internal/tool"
)

const launcher = "server/launch.sh"

// manifest is version 0.3 of an MCP bundle's.
type manifest struct {
	ManifestVersion string `json:"manifest_version"`
	Name            string `json:"name"`
	DisplayName     string `json:"display_name"`
	Version         string `json:"version"`
	Description     string `json:"description"`
	LongDescription string `json:"long_description"`
	Author          struct {
		Name string `json:"name"`
	} `json:"author"`
	Homepage string `json:"homepage"`
	Server   struct {
		Type       string `json:"type"`
		EntryPoint string `json:"entry_point"`
		Config     struct {
			Command string   `json:"command"`
			Args    []string `json:"args"`
		} `json:"mcp_config"`
	} `json:"server"`
	Tools         []manifestTool `json:"tools"`
	Compatibility struct {
		Platforms []string `json:"platforms"`
	} `json:"compatibility"`
	UserConfig struct {
		Workspaces question `json:"workspaces"`
	} `json:"user_config"`
}

type manifestTool struct {
	Name        string `json:"name"`
	Description string `json:"description"`
}

// question is what a client asks the user when it installs the bundle.
type question struct {
	Type        string `json:"type"`
	Title       string `json:"title"`
	Description string `json:"description"`
	Multiple    bool   `json:"multiple"`
	Required    bool   `json:"required"`
}

func (r release) bundleName() string { return "paddock_" + r.version + ".mcpb" }

// bundle holds every platform, since the registry cannot say which one a package is for.
func (r release) bundle(builds []build) (file, error) {
	m := manifest{
		ManifestVersion: "0.3", Name: "paddock", DisplayName: "Paddock", Version: r.version, Description: summary, Homepage: r.homepage,
		LongDescription: strings.ReplaceAll(description, "\n", " ") + "\n\nYou approve requests, undo changes and throw the kill switch with `adminctl`. " +
			"Install Paddock's archive or package to have it on your PATH; a copy is in this extension's `server` folder. On Linux, install bubblewrap and git.",
	}
	m.Author.Name, _, _ = strings.Cut(r.maintainer, " <")
	m.Server.Type, m.Server.EntryPoint, m.Server.Config.Command = "binary", launcher, "/bin/sh"
	m.Server.Config.Args = []string{"${__dirname}/" + launcher, "stdio", "--workspace", "${user_config.workspaces}"}
	m.UserConfig.Workspaces = question{"directory", "Workspaces", "The project folders that Claude may work in. Your home folder itself is refused.", true, true}
	listings, err := tool.Listings(tool.DefaultScopes())
	if err != nil {
		return file{}, err
	}
	for _, listing := range listings {
		m.Tools = append(m.Tools, manifestTool{listing.Name, listing.Description})
	}
	var files tree
	for _, b := range builds {
		files = append(files, slices.Concat(b.programs, tree{b.notices}).under("server/"+b.platform())...)
		if !slices.Contains(m.Compatibility.Platforms, b.os) {
			m.Compatibility.Platforms = append(m.Compatibility.Platforms, b.os)
		}
	}
	script, err := source("deploy/mcpb/launch.sh", launcher)
	if err != nil {
		return file{}, err
	}
	described, err := jsonFile("manifest.json", m)
	if err != nil {
		return file{}, err
	}
	content, err := append(files, script, described).zip(r.date)
	return file{path: r.bundleName(), content: content}, err
}

// listing is the bundle's entry for the MCP registry.
func (r release) listing(made tree) (file, error) {
	type transport struct {
		Type string `json:"type"`
	}
	type download struct {
		RegistryType string    `json:"registryType"`
		Identifier   string    `json:"identifier"`
		Version      string    `json:"version"`
		FileSHA256   string    `json:"fileSha256"`
		Transport    transport `json:"transport"`
	}
	return jsonFile("server.json", struct {
		Schema      string     `json:"$schema"`
		Name        string     `json:"name"`
		Title       string     `json:"title"`
		Description string     `json:"description"`
		Version     string     `json:"version"`
		WebsiteURL  string     `json:"websiteUrl"`
		Packages    []download `json:"packages"`
	}{
		"https://static.modelcontextprotocol.io/schemas/2025-12-11/server.schema.json", r.registryName, "Paddock", summary, r.version, r.homepage,
		[]download{{"mcpb", r.downloadBase + "/" + r.bundleName(), r.version, made.sum(r.bundleName()), transport{"stdio"}}},
	})
}

func jsonFile[T any](path string, value T) (file, error) {
	content, err := json.MarshalIndent(value, "", "  ")
	return file{path: path, content: append(content, '\n')}, err
}
