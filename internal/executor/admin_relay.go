package executor

import (
	"context"
	"path/filepath"

	"paddock/internal/device"
	"paddock/internal/fault"
	"paddock/internal/pb"
)

func (a admin) PairRelay(ctx context.Context, req *pb.PairRelayRequest) (*pb.PairRelayResponse, error) {
	a.changingRemote.Lock()
	defer a.changingRemote.Unlock()
	if err := a.checkLatch(); err != nil {
		return nil, err
	}
	if existing, err := device.Load(a.state); err != nil {
		return nil, err
	} else if existing.Paired() {
		return nil, fault.New(fault.Conflict, "this computer is paired already, as %s", existing.URL).WithHint("run `adminctl relay unpair` first")
	}
	p, err := proposePairing(req)
	if err != nil {
		return nil, err
	}
	transport := p.Transport()
	if p, err = p.Trade(ctx, transport, req.GetCode()); err != nil {
		return nil, err
	}
	if p.Directory == "" {
		_, err = p.Supplied()
	}
	if err == nil {
		err = p.Save(a.state)
	}
	if err != nil {
		_ = p.Resign(ctx, transport) // Otherwise the owner revokes it.
		return nil, fault.New(fault.From(err).Code, "%v", err).WithHint("the code is used up, so get a new one; a certificate must be for %s", device.Host(p.URL))
	}
	return &pb.PairRelayResponse{Url: p.URL}, nil
}

// proposePairing checks all that can be checked before the code is spent.
func proposePairing(req *pb.PairRelayRequest) (p device.Pairing, err error) {
	p.CertFile, p.KeyFile = req.GetCertFile(), req.GetKeyFile()
	for _, path := range []string{p.CertFile, p.KeyFile, req.GetCaFile()} {
		if path != "" && !filepath.IsAbs(path) {
			return p, fault.New(fault.InvalidArgument, "%q is not an absolute path", path)
		}
	}
	if p.Relay, err = device.ParseRelay(req.GetRelay()); err != nil {
		return p, err
	}
	if p.Directory, err = device.ChooseDirectory(req.GetAcmeDirectory(), p.CertFile, p.KeyFile); err == nil && p.Directory == "" {
		_, err = p.Supplied()
	}
	if err == nil && req.GetCaFile() != "" {
		p.Authorities, err = device.ReadAuthorities(req.GetCaFile())
	}
	return p, err
}

func (a admin) UnpairRelay(ctx context.Context, _ *pb.UnpairRelayRequest) (*pb.UnpairRelayResponse, error) {
	a.changingRemote.Lock()
	p, _ := device.Load(a.state) // One that cannot be read is removed all the same.
	err := device.Forget(a.state)
	a.changingRemote.Unlock()
	reply := &pb.UnpairRelayResponse{Url: p.URL}
	if err == nil && p.Paired() {
		reply.RelayTold = new(p.Resign(ctx, p.Transport()) == nil)
	}
	return reply, err
}
