package executor

import (
	"context"

	"paddock/internal/pb"
)

func (a admin) AddGrant(context.Context, *pb.AddGrantRequest) (*pb.AddGrantResponse, error) {
	return &pb.AddGrantResponse{}, nil
}

func (a admin) ListGrants(context.Context, *pb.ListGrantsRequest) (*pb.ListGrantsResponse, error) {
	return &pb.ListGrantsResponse{}, nil
}

func (a admin) RevokeGrant(context.Context, *pb.RevokeGrantRequest) (*pb.RevokeGrantResponse, error) {
	return &pb.RevokeGrantResponse{}, nil
}

func (a admin) ListRequests(context.Context, *pb.ListRequestsRequest) (*pb.ListRequestsResponse, error) {
	return &pb.ListRequestsResponse{}, nil
}

func (a admin) Approve(context.Context, *pb.ApproveRequest) (*pb.ApproveResponse, error) {
	return &pb.ApproveResponse{}, nil
}

func (a admin) Deny(context.Context, *pb.DenyRequest) (*pb.DenyResponse, error) {
	return &pb.DenyResponse{}, nil
}

func (a admin) Unlock(context.Context, *pb.UnlockRequest) (*pb.UnlockResponse, error) {
	return &pb.UnlockResponse{}, nil
}

func (a admin) GetActivity(context.Context, *pb.GetActivityRequest) (*pb.GetActivityResponse, error) {
	return &pb.GetActivityResponse{}, nil
}
