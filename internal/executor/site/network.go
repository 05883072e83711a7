package site

// network is the site's egress proxy and forwards.
type network struct{}

// refresh brings the network in line with the workspace's current record.
func (s *Site) refresh() {}

func (s *Site) closeNetwork() {}
