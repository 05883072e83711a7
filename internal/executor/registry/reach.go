package registry

import (
	"cmp"
	"math"
	"slices"
	"strconv"
	"strings"

	"paddock/internal/executor/egress"
	"paddock/internal/executor/runtimes"
	"paddock/internal/fault"
	"paddock/internal/pb"
)

const (
	maxHosts    = 256
	maxRuntimes = 256
	maxForwards = 32
	// Below this, a port is one that the operator's other programs take for the system's own.
	leastHostPort = 1024
)

func (r *Registry) applyNetwork(s *pb.Settings, change *pb.SettingsChange) error {
	words := change.GetNetwork()
	if len(words) == 0 {
		return nil
	}
	if len(words) > maxHosts {
		return tooMany(maxHosts, "hosts")
	}
	network, packages := &pb.Network{}, false
	var named []string
	for _, word := range words {
		switch word = strings.TrimSpace(word); strings.ToLower(word) {
		case "off":
			if len(words) > 1 {
				return fault.New(fault.InvalidArgument, "the network cannot be off and reach something too").WithHint("give off alone, or leave it out")
			}
			s.Network = nil
			return nil
		case "public":
			network.Public = true
		case "packages":
			packages = true
		case "none", "no", "false", "on", "yes", "true", "all", "any", "full":
			return fault.New(fault.InvalidArgument, "%q is not a network mode", word).
				WithHint("the modes are off, packages and public; for a host of that name, add its port")
		default:
			named = append(named, word)
		}
	}
	if packages {
		registries, err := r.packages()
		if err != nil {
			return err
		}
		if len(registries) == 0 {
			return fault.New(fault.NotFound, "none of your go, npm, pip and cargo names a package registry").
				WithHint("`adminctl doctor` shows the toolchains that were found; or list the hosts in place of packages")
		}
		named = append(named, registries...)
	}
	hosts, err := canonicalHosts(named)
	network.Hosts, s.Network = hosts, network
	return err
}

func applyDenyHosts(s *pb.Settings, change *pb.SettingsChange) error {
	lifted, err := canonicalHosts(change.GetUndenyHosts())
	if err != nil {
		return err
	}
	for _, host := range lifted {
		if !slices.Contains(s.GetDenyHosts(), host) {
			return notSet("%s is not on the deny list", host)
		}
		s.DenyHosts = without(s.GetDenyHosts(), host)
	}
	s.DenyHosts, err = canonicalHosts(append(s.GetDenyHosts(), change.GetDenyHosts()...))
	return err
}

// canonicalHosts keeps the entries' order, and drops repeats.
func canonicalHosts(texts []string) (hosts []string, err error) {
	for _, text := range texts {
		entry, err := egress.ParseEntry(strings.TrimSpace(text))
		if err != nil {
			return nil, err
		}
		if host := entry.String(); !slices.Contains(hosts, host) {
			hosts = append(hosts, host)
		}
		if len(hosts) > maxHosts {
			return nil, tooMany(maxHosts, "hosts in one list")
		}
	}
	return hosts, nil
}

func applyModelRuntimes(s *pb.Settings, change *pb.SettingsChange) error {
	old := s.GetModelRuntimes()
	allowed, added, removed := old.GetAllowed(), old.GetAdded(), old.GetRemoved()
	if change.AllowModelRuntimes != nil {
		allowed = change.GetAllowModelRuntimes()
	}
	for _, text := range change.GetRemoveModelRuntimes() {
		switch entry, err := runtimes.Canonical(text); {
		case err != nil:
			return err
		case runtimes.BuiltIn(entry):
			added, removed = without(added, entry), with(removed, entry)
		case slices.Contains(added, entry):
			added = without(added, entry)
		default:
			return notSet("%s is not on the list of model runtimes", entry)
		}
	}
	for _, text := range change.GetAddModelRuntimes() {
		entry, err := runtimes.Canonical(text)
		if err != nil {
			return err
		}
		if removed = without(removed, entry); !runtimes.BuiltIn(entry) {
			added = with(added, entry)
		}
		if len(added) > maxRuntimes {
			return tooMany(maxRuntimes, "model runtimes of its own")
		}
	}
	s.ModelRuntimes = modelRuntimes(allowed, added, removed)
	return nil
}

// modelRuntimes is nil for the default, so that settings with the same meaning are equal.
func modelRuntimes(allowed bool, added, removed []string) *pb.ModelRuntimes {
	if !allowed && len(added)+len(removed) == 0 {
		return nil
	}
	return &pb.ModelRuntimes{Allowed: allowed, Added: added, Removed: removed}
}

func applyForwards(s *pb.Settings, change *pb.SettingsChange) error {
	drop := func(jobPort uint32) (found bool) {
		had := len(s.GetForwards())
		s.Forwards = slices.DeleteFunc(s.GetForwards(), func(f *pb.Forward) bool { return f.GetJobPort() == jobPort })
		return len(s.GetForwards()) < had
	}
	for _, port := range change.GetUnforward() {
		if !drop(port) {
			return notSet("the jobs' port %d is not forwarded", port)
		}
	}
	for _, asked := range change.GetForward() {
		job, host := asked.GetJobPort(), cmp.Or(asked.GetHostPort(), asked.GetJobPort())
		switch {
		case job == 0 || max(job, host) > math.MaxUint16:
			return fault.New(fault.InvalidArgument, "cannot forward port %d to %d", job, host).WithHint("a port is from 1 to 65535")
		case host < leastHostPort:
			return fault.New(fault.InvalidArgument, "the host's port %d is reserved for the system", host).
				WithHint("name one from %d up, as in --forward %d:%d", leastHostPort, job, 8000+host)
		}
		drop(job)
		if s.Forwards = append(s.GetForwards(), &pb.Forward{JobPort: job, HostPort: host}); len(s.GetForwards()) > maxForwards {
			return tooMany(maxForwards, "forwarded ports")
		}
	}
	slices.SortFunc(s.GetForwards(), func(a, b *pb.Forward) int { return cmp.Compare(a.GetJobPort(), b.GetJobPort()) })
	return nil
}

// checkReach refuses a host port that ws forwards twice or that another workspace forwards,
// and whatever the proxy could not safely do for it.
func (r *Registry) checkReach(had *pb.Settings, ws *pb.Workspace) error {
	others := slices.DeleteFunc(r.List(), func(other *pb.Workspace) bool { return other.GetId() == ws.GetId() })
	for _, holder := range append(others, ws) {
		for _, held := range holder.GetSettings().GetForwards() {
			if slices.ContainsFunc(ws.GetSettings().GetForwards(), func(f *pb.Forward) bool { return f != held && f.GetHostPort() == held.GetHostPort() }) {
				return fault.New(fault.Conflict, "the host's port %d already leads to port %d of the workspace %s", held.GetHostPort(), held.GetJobPort(), holder.GetName()).
					WithHint("name another with --forward JOBPORT:HOSTPORT, or run %s",
						fault.Command("adminctl", "workspace", "set", holder.GetPath(), "--unforward", strconv.Itoa(int(held.GetJobPort()))))
			}
		}
	}
	return egress.CheckSettings(had, ws.GetSettings())
}
