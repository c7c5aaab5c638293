package node

import (
	"slices"
	"strings"

	"connectrpc.com/connect/v2"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"

	"github.com/braid/braid/internal/rpc"
	membershipv1 "github.com/braid/braid/pkg/gen/braid/membership/v1"
)

// publicServices names what any address serves, by itself or by forwarding.
func publicServices() []string {
	var names []string
	protoregistry.GlobalFiles.RangeFiles(func(file protoreflect.FileDescriptor) bool {
		for i := range file.Services().Len() {
			if service := file.Services().Get(i); isPublic(service) {
				names = append(names, string(service.FullName()))
			}
		}
		return true
	})
	slices.Sort(names)
	return names
}

func isPublic(service protoreflect.ServiceDescriptor) bool {
	name := string(service.FullName())
	return strings.HasPrefix(name, "braid.") && !rpc.IsPeerProcedure(name)
}

// publicSpec describes the procedure at path, if that is a public one.
func publicSpec(path string) (connect.Spec, bool) {
	serviceName, methodName, _ := strings.Cut(strings.TrimPrefix(path, "/"), "/")
	found, _ := protoregistry.GlobalFiles.FindDescriptorByName(protoreflect.FullName(serviceName)) // nil if unknown
	service, ok := found.(protoreflect.ServiceDescriptor)
	if !ok || !isPublic(service) {
		return connect.Spec{}, false
	}
	method := service.Methods().ByName(protoreflect.Name(methodName))
	if method == nil {
		return connect.Spec{}, false
	}
	spec := connect.Spec{Procedure: "/" + serviceName + "/" + methodName, Schema: method}
	if method.IsStreamingClient() {
		spec.StreamType |= connect.StreamTypeClient
	}
	if method.IsStreamingServer() {
		spec.StreamType |= connect.StreamTypeServer
	}
	return spec, true
}

// hostOf returns the service that a public procedure belongs to.
func hostOf(procedure string) membershipv1.Service {
	switch strings.Split(procedure, ".")[1] {
	case "log", "replication":
		return Replication
	case "topology":
		return Topology
	case "rebalancer":
		return Rebalancer
	}
	return Membership
}
