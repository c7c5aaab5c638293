// Package status answers "is my data safe, and what is going on". Every process hosts it, and it
// needs neither etcd nor a rebalancer. It never changes anything.
package status

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"connectrpc.com/connect/v2"

	membershipv1 "github.com/braid/braid/pkg/gen/braid/membership/v1"
	rebalancerv1 "github.com/braid/braid/pkg/gen/braid/rebalancer/v1"
	"github.com/braid/braid/pkg/gen/braid/rebalancer/v1/rebalancerv1connect"
	replicationv1 "github.com/braid/braid/pkg/gen/braid/replication/v1"
	"github.com/braid/braid/pkg/gen/braid/replication/v1/replicationv1connect"
	"github.com/braid/braid/pkg/rebalance"
	"github.com/braid/braid/pkg/ring"
	"github.com/braid/braid/services/rebalancer/survey"
)

const (
	healthy     = rebalancerv1.Health_HEALTH_HEALTHY
	degraded    = rebalancerv1.Health_HEALTH_DEGRADED
	unavailable = rebalancerv1.Health_HEALTH_UNAVAILABLE
)

// Service implements StatusService.
type Service struct{ dir survey.Directory }

// New returns a service that is ready to register.
func New(dir survey.Directory) *Service { return &Service{dir} }

// Register adds the service's procedures to server.
func (s *Service) Register(server *connect.Server) {
	rebalancerv1connect.RegisterStatusServiceHandler(server, s)
}

// evidence is everything that a status is drawn from.
type evidence struct {
	*survey.Survey
	members []*membershipv1.Member
	plan    rebalance.Plan
	reports map[uint32]*replicationv1.ReportVnodeResponse
	disks   map[string]*replicationv1.DescribeNodeResponse
	leases  map[string]*rebalancerv1.DescribeLeaseResponse
}

// GetStatus implements StatusService.
func (s *Service) GetStatus(ctx context.Context, _ *rebalancerv1.GetStatusRequest) (*rebalancerv1.GetStatusResponse, error) {
	current, _ := s.dir.Ring()
	e := evidence{members: s.dir.Members()}
	var asking sync.WaitGroup
	asking.Go(func() { e.leases = survey.Leases(ctx, s.dir) })
	asking.Go(func() {
		e.disks, _ = survey.Each(ctx, survey.Patience, survey.Hosts(s.dir, membershipv1.Service_SERVICE_REPLICATION),
			func(ctx context.Context, node string) (*replicationv1.DescribeNodeResponse, error) {
				return replicationv1connect.NewNodeServiceClient(survey.Peer(s.dir, node)).DescribeNode(ctx, &replicationv1.DescribeNodeRequest{})
			})
	})
	e.Survey = survey.Take(ctx, s.dir, current)
	e.plan, e.reports = e.Plan(), e.Reports(ctx)
	asking.Wait()
	return e.status(), nil
}

func (e evidence) status() *rebalancerv1.GetStatusResponse {
	_, splitting := e.Ring.Pending()
	res := &rebalancerv1.GetStatusResponse{
		Health:       healthy,
		ClusterId:    e.Ring.ClusterID(),
		RingVersion:  e.Ring.Version(),
		Settings:     e.Ring.Proto().GetSettings(),
		Holder:       e.memberName(e.holder()),
		Nodes:        e.nodes(),
		Contents:     &rebalancerv1.Contents{},
		PlannedMoves: uint32(len(e.plan.Changes) + len(e.plan.Blocked)),
		Splitting:    splitting,
		Trouble:      e.leases[e.holder()].GetTrouble(),
	}
	for _, g := range e.Groups {
		summary := &rebalancerv1.VnodeSummary{Id: g.Vnode, Health: healthy, Leader: g.Leader, Voters: g.Voters, Learners: g.Learners}
		if report := e.reports[g.Vnode]; report != nil {
			summary.Contents = &rebalancerv1.Contents{}
			add(summary.Contents, report)
			add(res.Contents, report)
		}
		switch c := summary.GetContents(); {
		case c == nil || c.GetUnavailableSegments() > 0:
			summary.Health = unavailable
		case e.short(g) || c.GetUnderReplicatedSegments()+c.GetMisplacedSegments() > 0:
			summary.Health = degraded
		}
		res.Vnodes = append(res.Vnodes, summary)
	}
	res.Findings = e.findings(res)
	slices.SortStableFunc(res.Findings, func(a, b *rebalancerv1.Finding) int { return cmp.Compare(b.GetHealth(), a.GetHealth()) })
	if len(res.Findings) > 0 {
		res.Health = res.Findings[0].GetHealth()
	}
	return res
}

func add(sum *rebalancerv1.Contents, report *replicationv1.ReportVnodeResponse) {
	sum.Topics += report.GetTopics()
	sum.Segments += report.GetSegments()
	sum.Bytes += report.GetBytes()
	sum.UnderReplicatedSegments += report.GetUnderReplicated()
	sum.UnavailableSegments += report.GetUnavailable()
	sum.MisplacedSegments += report.GetMisplaced()
}

// short reports whether fewer voters are up and hold a replica than the policy asks for.
func (e evidence) short(g rebalance.Group) bool {
	present := 0
	for _, view := range e.Views[g.Vnode] {
		if slices.Contains(g.Voters, view.GetNode()) {
			present++
		}
	}
	return present < e.Ring.Settings().VnodePolicy.Replicas
}

func (e evidence) nodes() []*rebalancerv1.NodeSummary {
	loads, complete := e.Loads(e.reports), len(e.reports) == len(e.Groups)
	_, splitting := e.Ring.Pending()
	var nodes []*rebalancerv1.NodeSummary
	for _, n := range e.Nodes {
		load, disk := loads[n.ID], e.disks[n.ID].GetStatus()
		if n.State == ring.Removed && load.Empty() && !n.Up {
			continue
		}
		nodes = append(nodes, &rebalancerv1.NodeSummary{
			Id: n.ID, Name: n.Name, State: n.State.Proto(), Up: n.Up, Attributes: n.Attributes,
			VnodeReplicas: load.Replicas, VnodesLed: load.Led, SegmentCopies: load.Copies, Bytes: load.Bytes,
			DiskFreeBytes: disk.GetDiskFreeBytes(), DiskTotalBytes: disk.GetDiskTotalBytes(), Trouble: disk.GetTrouble(),
			Drained: n.State == ring.Draining && load.Empty() && complete && !splitting,
		})
	}
	return nodes
}

// holder is the id of the lease holder in the ring's etcd, if it answered.
func (e evidence) holder() string {
	for node, lease := range e.leases {
		if lease.GetHolder() == node && lease.GetEtcdId() == e.Ring.Etcd() {
			return node
		}
	}
	return ""
}

func (e evidence) memberName(id string) string { return survey.MemberName(e.members, id) }
