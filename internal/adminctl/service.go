package adminctl

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"paddock/internal/fault"
	"paddock/internal/pb"
	"paddock/internal/tool"
)

func (c *cli) serviceCommand() *cobra.Command {
	return group("service", "Add HTTP services that clients can call without seeing the credential",
		c.addServiceCommand(),
		command("list", "List the services", "adminctl service list", c.listServices),
		command("show NAME", "Show a service's routes and where its credential is", "adminctl service show forge", c.showService),
		command("secret NAME", "Replace a service's secret in the keychain, from the terminal or standard input", "adminctl service secret forge", c.replaceSecret),
		command("remove NAME", "Remove a service, with its grants, its calls and its secret in the keychain", "adminctl service remove forge", c.removeService))
}

func (c *cli) addServiceCommand() *cobra.Command {
	s := &pb.Service{Credential: &pb.Credential{}}
	var credential, auth string
	cmd := command("add NAME", "Add a service (needs the passphrase)",
		"adminctl service add forge --preset forgejo --url https://code.example.com --credential keychain\n"+
			"adminctl service add model --url https://llm.example.com/v1 --credential env:LLM_KEY --methods POST --allow /chat/completions",
		func(ctx context.Context, args []string) error {
			s.Name = args[0]
			if err := cmp.Or(setCredential(s.GetCredential(), credential), setAuth(s.GetCredential(), auth)); err != nil {
				return err
			}
			return c.addService(ctx, s)
		})
	flags := cmd.Flags()
	flags.StringVar(&s.Url, "url", "", "the base `URL`, under which every path lies (required)")
	// These two are read later, since the error of a flag quotes its value, which may be a secret given by mistake.
	flags.StringVar(&credential, "credential", "", "the `PLACE` of the secret: keychain, git, env:VAR or none (required)")
	flags.StringVar(&auth, "auth", "", "the `SCHEME` that sends it: bearer, token, basic:USER or header:NAME (default: the preset's, or bearer)")
	flags.Func("preset", "the API root, authentication, paging and deny list of `PRODUCT`: forgejo or paperless-ngx", func(text string) (err error) {
		s.Preset, err = parseChoice[pb.Preset](text)
		return err
	})
	flags.Func("methods", "allow the methods in `LIST` (default: GET)", appendMethods(&s.Methods))
	flags.Func("allow", "allow only `ROUTE`, such as '/repos/**' or 'POST /items'; repeatable (default: every path)", appendRoute(&s.Allow))
	flags.Func("deny", "refuse `ROUTE` and all under it, whatever is allowed; repeatable", appendRoute(&s.Deny))
	flags.StringSliceVar(&s.DenyParams, "deny-param", nil, "refuse the query and form parameters in `LIST`")
	flags.Func("ca-file", "trust the PEM certificates in `FILE`, in place of the system's", func(path string) (err error) {
		s.Authorities, err = readAuthorities(path)
		return err
	})
	return cmd
}

func (c *cli) addService(ctx context.Context, asked *pb.Service) error {
	if asked.GetUrl() == "" {
		return fault.New(fault.InvalidArgument, "--url is missing").WithHint("give the base URL, such as --url https://api.example.com/v1")
	}
	reply, err := c.admin.AddService(ctx, &pb.AddServiceRequest{Service: asked})
	if err != nil {
		return err
	}
	s := reply.GetService()
	if inKeychain(s) {
		if err := c.storeSecret(ctx, s); err != nil {
			if _, undoErr := c.admin.RemoveService(context.WithoutCancel(ctx), &pb.RemoveServiceRequest{Name: s.GetName()}); undoErr != nil {
				c.log.line("adminctl: the service %s stays, with no secret: %v", s.GetName(), undoErr)
			}
			return err
		}
	}
	return c.done(tool.JSON(s), "Added %s: %s at %s. A client needs the scope services, and a grant: %s.", s.GetName(), pb.Verbs(s.GetMethods()), s.GetUrl(),
		fault.Command("adminctl", "grant", "add", "service", "service="+s.GetName(), "--workspace", "DIR"))
}

func (c *cli) listServices(ctx context.Context, _ []string) error {
	reply, err := c.admin.ListServices(ctx, &pb.ListServicesRequest{})
	if err != nil {
		return err
	}
	if c.json || len(reply.GetServices()) == 0 {
		return c.done(array(reply.GetServices()), "There are no services.")
	}
	rows := [][]string{{"NAME", "METHODS", "CREDENTIAL", "URL"}}
	for _, s := range reply.GetServices() {
		rows = append(rows, []string{s.GetName(), pb.Verbs(s.GetMethods()), placeOf(s.GetCredential()), s.GetUrl()})
	}
	c.out.table(rows)
	return nil
}

func (c *cli) findService(ctx context.Context, name string) (*pb.Service, error) {
	reply, err := c.admin.ListServices(ctx, &pb.ListServicesRequest{})
	if err != nil {
		return nil, err
	}
	i := slices.IndexFunc(reply.GetServices(), func(s *pb.Service) bool { return strings.EqualFold(s.GetName(), name) })
	if i < 0 {
		return nil, fault.New(fault.NotFound, "there is no service %q", name).WithHint("`adminctl service list` shows them")
	}
	return reply.GetServices()[i], nil
}

func (c *cli) showService(ctx context.Context, args []string) error {
	s, err := c.findService(ctx, args[0])
	if err != nil {
		return err
	}
	rows := [][]string{{"url", s.GetUrl()}, {"credential", placeOf(s.GetCredential())}}
	add := func(set bool, name, value string) {
		if set {
			rows = append(rows, []string{name, value})
		}
	}
	credential := s.GetCredential()
	add(credential.GetScheme() != 0, "auth", strings.TrimSuffix(tool.Name(credential.GetScheme())+":"+credential.GetUser()+credential.GetHeader(), ":"))
	add(s.GetPreset() != 0, "preset", tool.Name(s.GetPreset()))
	add(s.GetAuthorities() != "", "trusts", "only the certificates that --ca-file gave")
	rows = append(rows, []string{"methods", pb.Verbs(s.GetMethods())})
	for _, route := range s.GetAllow() {
		rows = append(rows, []string{"allow", route.Text()})
	}
	for _, route := range s.GetDeny() {
		rows = append(rows, []string{"deny", route.Text()})
	}
	add(len(s.GetDenyParams()) > 0, "deny-param", strings.Join(s.GetDenyParams(), ","))
	return c.show(tool.JSON(s), rows)
}

func (c *cli) removeService(ctx context.Context, args []string) error {
	reply, err := c.admin.RemoveService(ctx, &pb.RemoveServiceRequest{Name: args[0]})
	if err != nil {
		return err
	}
	s := reply.GetService()
	if inKeychain(s) {
		if err := forgetSecret(ctx, s); err != nil {
			c.log.line("adminctl: its secret stays in the keychain: %v", err)
		}
	}
	return c.done(tool.JSON(s), "Removed %s.", s.GetName())
}
