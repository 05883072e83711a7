// Package find holds the handlers of file_list and file_search.
package find

import "paddock/internal/pb"

// Service implements pb.FindServiceServer.
type Service struct {
	pb.UnimplementedFindServiceServer
}
