package service

import (
	"cmp"
	"strings"

	"paddock/internal/pb"
)

// A preset knows a product's API. Its deny routes are those that show or make secrets, or give lasting access.
type preset struct {
	root       string
	deny       []string
	denyWrites []string
	denyParams []string
}

func presetOf(name pb.Preset) (preset, bool) {
	switch name {
	case pb.Preset_PRESET_FORGEJO:
		return preset{
			root: "/api/v1",
			deny: []string{
				"/admin", "/users/*/tokens", "/user/{applications,keys,gpg_keys,gpg_key_token,gpg_key_verify,emails,hooks}",
				"/user/actions/{secrets,variables,runners}", "/orgs/*/hooks", "/orgs/*/actions/{secrets,variables,runners}",
				"/repos/*/*/{hooks,keys,push_mirrors,push_mirrors-sync,transfer}", "/repos/*/*/actions/{secrets,variables,runners}",
			},
			denyWrites: []string{"/repos/migrate", "/repos/*/*/{collaborators,teams,branch_protections,tag_protections}", "/teams", "/orgs/*/teams"},
			denyParams: []string{"sudo", "token", "access_token"},
		}, true
	case pb.Preset_PRESET_PAPERLESS_NGX:
		return preset{
			root: "/api",
			deny: []string{
				"/{token,auth,oauth,profile,users,groups,config,logs}", "/{mail_accounts,mail_rules}", "/{workflows,workflow_triggers,workflow_actions}",
				"/share_link*", "/documents/*/{share_links,email}", "/documents/email",
			},
		}, true
	default:
		return preset{}, false
	}
}

func applyPreset(s *pb.Service) {
	p, known := presetOf(s.GetPreset())
	if !known {
		return
	}
	s.Url = strings.TrimSuffix(s.GetUrl(), p.root) + p.root
	// Both products take "Authorization: Token", and Basic for the password that git's helper may hold.
	c, scheme := s.GetCredential(), pb.AuthScheme_AUTH_SCHEME_TOKEN
	if c.GetSource() == pb.CredentialSource_CREDENTIAL_SOURCE_GIT {
		scheme = pb.AuthScheme_AUTH_SCHEME_BASIC
	}
	c.Scheme = cmp.Or(c.GetScheme(), scheme)
	for _, pattern := range p.deny {
		s.Deny = append(s.Deny, &pb.Route{Pattern: pattern})
	}
	for _, method := range s.GetMethods() {
		for _, pattern := range p.denyWrites {
			if !covers(get, method) {
				s.Deny = append(s.Deny, &pb.Route{Method: method, Pattern: pattern})
			}
		}
	}
	s.DenyParams = append(s.DenyParams, p.denyParams...)
}
