package membership

import (
	"math/bits"

	"github.com/braid/braid/internal/rpc"
	membershipv1 "github.com/braid/braid/pkg/gen/braid/membership/v1"
	"github.com/braid/braid/pkg/swim"
)

// maxIncarnation is beyond any honest count, and leaves room to refute without overflow.
const maxIncarnation = 1 << 62

type (
	update = swim.Update[profile]
	effect = swim.Effect[profile]
)

// profile is the part of a member that is fixed for the life of its process.
type profile struct {
	name, peerAddress, clientAddress, version string
	services                                  serviceSet
}

// serviceSet has one bit for each membershipv1.Service.
type serviceSet uint64

func newServiceSet(services []membershipv1.Service) serviceSet {
	var set serviceSet
	for _, service := range services {
		set |= 1 << uint(service)
	}
	return set
}

func (s serviceSet) has(service membershipv1.Service) bool { return s&(1<<uint(service)) != 0 }

func (s serviceSet) list() []membershipv1.Service {
	services := make([]membershipv1.Service, 0, bits.OnesCount64(uint64(s)))
	for ; s != 0; s &= s - 1 {
		services = append(services, membershipv1.Service(bits.TrailingZeros64(uint64(s))))
	}
	return services
}

// toMember and toUpdate rely on swim.Status and membershipv1.Status being numbered alike.
func toMember(u update) *membershipv1.Member {
	return &membershipv1.Member{
		Id:            u.ID,
		Name:          u.Profile.name,
		PeerAddress:   u.Profile.peerAddress,
		ClientAddress: u.Profile.clientAddress,
		Services:      u.Profile.services.list(),
		Version:       u.Profile.version,
		Attributes:    u.Attributes,
		Status:        membershipv1.Status(u.Status),
		Incarnation:   u.Incarnation,
		Left:          u.Left,
	}
}

// toUpdate gives a malformed member the status Unknown, which a view ignores.
func toUpdate(m *membershipv1.Member) update {
	known := m.GetStatus() >= membershipv1.Status_STATUS_ALIVE && m.GetStatus() <= membershipv1.Status_STATUS_DEAD
	if !known || m.GetId() == "" || m.GetPeerAddress() == "" || m.GetIncarnation() > maxIncarnation {
		return update{}
	}
	return update{
		ID:          m.GetId(),
		Status:      swim.Status(m.GetStatus()),
		Incarnation: m.GetIncarnation(),
		Attributes:  m.GetAttributes(),
		Left:        m.GetLeft(),
		Profile: profile{
			name:          m.GetName(),
			peerAddress:   m.GetPeerAddress(),
			clientAddress: m.GetClientAddress(),
			version:       m.GetVersion(),
			services:      newServiceSet(m.GetServices()),
		},
	}
}

func targetOf(u update) rpc.Target { return rpc.Target{Node: u.ID, Addr: u.Profile.peerAddress} }

// live reports whether a member is alive or merely suspect.
func live(status swim.Status) bool { return status == swim.Alive || status == swim.Suspect }
