package tool

import (
	_ "embed"
	"encoding/json"
	"slices"

	"paddock/internal/pb"
)

//go:embed tools.json
var generated []byte

// Listing is a tool as tools/list shows it. The generator writes these, since
// descriptors at run time have no comments.
type Listing struct {
	Name        string          `json:"name"`
	Description string          `json:"description"`
	InputSchema json.RawMessage `json:"inputSchema"`
	Annotations Annotations     `json:"annotations"`
}

// Annotations are MCP's four hints, all always stated.
type Annotations struct {
	ReadOnly    bool `json:"readOnlyHint"`
	Destructive bool `json:"destructiveHint"`
	Idempotent  bool `json:"idempotentHint"`
	OpenWorld   bool `json:"openWorldHint"`
}

// Listings gives the tools of the scopes, by name.
func Listings(scopes []pb.Scope) ([]Listing, error) {
	var listings []Listing
	if err := json.Unmarshal(generated, &listings); err != nil {
		return nil, err
	}
	return slices.DeleteFunc(listings, func(listing Listing) bool {
		t, err := Named(listing.Name)
		return err != nil || !slices.Contains(scopes, t.GetScope())
	}), nil
}
