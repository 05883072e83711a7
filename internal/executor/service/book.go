// Package service keeps the HTTP services that the operator has added, and sends requests to them.
//
// A request's every part, and the service's every answer, are untrusted. A path is normalised once,
// and the very path that was judged is sent. A credential is read for one call, goes only to the
// service's own origin, and is masked in all that comes back.
package service

import (
	"maps"
	"slices"
	"strings"
	"sync"

	"paddock/internal/executor/store"
	"paddock/internal/fault"
	"paddock/internal/pb"
	"paddock/internal/tool"
)

const maxServices = 64

// Book is safe for concurrent use. The records that it hands out never change.
type Book struct {
	store *store.Store

	mu       sync.Mutex
	services map[string]*pb.Service
}

// Open loads the services.
func Open(s *store.Store) (*Book, error) {
	b := &Book{store: s, services: map[string]*pb.Service{}}
	return b, store.Services.Each(s, "", func(name string, one *pb.Service) { b.services[name] = one })
}

// Add stores a service that Define has made. prepare runs first, once the name is known to be free.
func (b *Book) Add(s *pb.Service, prepare func()) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	switch {
	case b.services[s.GetName()] != nil:
		return fault.New(fault.Conflict, "there is already a service %s", s.GetName()).
			WithHint("to change it, first run %s", fault.Command("adminctl", "service", "remove", s.GetName()))
	case len(b.services) >= maxServices:
		return fault.New(fault.TooLarge, "there are already %d services", maxServices).WithHint("remove one first")
	}
	prepare()
	if err := b.store.Write(store.Services.Put(s.GetName(), s)); err != nil {
		return err
	}
	b.services[s.GetName()] = s
	return nil
}

// Remove returns the service once it is out of use, even if the store then fails.
func (b *Book) Remove(name string) (*pb.Service, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	s, err := b.find(name)
	if err != nil {
		return nil, err
	}
	delete(b.services, s.GetName())
	return s, b.store.Write(store.Services.Delete(s.GetName()))
}

// Find takes a name in any letter case.
func (b *Book) Find(name string) (*pb.Service, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.find(name)
}

func (b *Book) find(name string) (*pb.Service, error) {
	if s := b.services[strings.ToLower(name)]; s != nil {
		return s, nil
	}
	err := fault.New(fault.NotFound, "there is no service %q", tool.Clip(name, 64))
	if len(b.services) == 0 {
		return nil, err.WithHint("the operator can add one with `adminctl service add`")
	}
	return nil, err.WithHint("the services are %s", strings.Join(slices.Sorted(maps.Keys(b.services)), ", "))
}

// All is sorted by name.
func (b *Book) All() []*pb.Service {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.SortedFunc(maps.Values(b.services), func(x, y *pb.Service) int { return strings.Compare(x.GetName(), y.GetName()) })
}

// Variables names those of the executor's environment that hold credentials.
func (b *Book) Variables() (names []string) {
	for _, s := range b.All() {
		if name := s.GetCredential().GetVariable(); name != "" {
			names = append(names, name)
		}
	}
	return names
}
