package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"connectrpc.com/connect/v2"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/braid/braid/internal/auth/pki"
	"github.com/braid/braid/internal/etcd"
	"github.com/braid/braid/internal/rpc"
	"github.com/braid/braid/internal/telemetry"
	membershipv1 "github.com/braid/braid/pkg/gen/braid/membership/v1"
	"github.com/braid/braid/services/rebalancer"
	"github.com/braid/braid/services/replication"
)

// The services that a node can host.
const (
	Membership  = membershipv1.Service_SERVICE_MEMBERSHIP
	Topology    = membershipv1.Service_SERVICE_TOPOLOGY
	Rebalancer  = membershipv1.Service_SERVICE_REBALANCER
	Replication = membershipv1.Service_SERVICE_REPLICATION
)

// Defaults.
const (
	DefaultListen         = "127.0.0.1:7400"
	DefaultMaxConnections = 8192
	DefaultMaxCalls       = 16384
)

// EmbeddedEtcd runs etcd inside the node, when it is the only one of EtcdURLs.
const EmbeddedEtcd = "embedded"

// Config describes one node. Its errors name the flags of `braid serve`.
type Config struct {
	Name    string
	DataDir string
	// Listen is the node's one port. Advertise is where other nodes reach it, by
	// default Listen, and ClientAdvertise where clients do, by default Advertise.
	Listen, Advertise, ClientAdvertise string
	Join                               []string
	Attributes                         map[string]string
	// Services always includes membership. The default is all four, or only
	// membership and replication for a node that has Join and no etcd.
	Services []membershipv1.Service

	// Etcd, which stays the caller's to close, takes the place of EtcdURLs. With
	// neither of them and no Join, etcd is embedded.
	Etcd     etcd.Store
	EtcdURLs []string
	// EtcdAuthority is the PEM file that etcd's certificate must lead to, by
	// default the node's own authority.
	EtcdAuthority string

	// TLS secures the node. Without it, only Insecure allows a port beyond loopback.
	TLS      *pki.Config
	Insecure bool
	// AllowHosts and AllowOrigins widen what browsers may do. See auth.Browsers.
	AllowHosts, AllowOrigins []string
	// MaxConnections and MaxCalls bound what clients have open at a time.
	MaxConnections, MaxCalls int

	// Network and FS default to the operating system's.
	Network   rpc.Network
	FS        vfs.FS
	Telemetry telemetry.Telemetry
	// The interceptors wrap every call that the node makes or serves, in
	// process too.
	ClientInterceptors []connect.ClientInterceptor
	ServerInterceptors []connect.ServerInterceptor
	// Rebalancer and Replication tune those services. The node fills in what
	// connects them to it.
	Rebalancer  rebalancer.Config
	Replication replication.Config

	resolve func(ctx context.Context, host string) ([]string, error)
}

var nodeName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,62}$`)

// ParseService returns the service that is called name, such as "topology".
func ParseService(name string) (membershipv1.Service, error) {
	service := membershipv1.Service(membershipv1.Service_value["SERVICE_"+strings.ToUpper(name)])
	if service == membershipv1.Service_SERVICE_UNSPECIFIED {
		return service, fmt.Errorf("there is no service %q; choose from membership, topology, rebalancer and replication", name)
	}
	return service, nil
}

func serviceName(service membershipv1.Service) string {
	return strings.ToLower(strings.TrimPrefix(service.String(), "SERVICE_"))
}

func (c Config) withDefaults() Config {
	c.Listen = cmp.Or(c.Listen, DefaultListen)
	c.MaxConnections = cmp.Or(c.MaxConnections, DefaultMaxConnections)
	c.MaxCalls = cmp.Or(c.MaxCalls, DefaultMaxCalls)
	if c.Network == nil {
		c.Network, c.resolve = rpc.TCP{}, net.DefaultResolver.LookupHost
	}
	if c.FS == nil {
		c.FS = vfs.Default
	}
	if !c.hasEtcd() && len(c.Join) == 0 {
		c.EtcdURLs = []string{EmbeddedEtcd}
	}
	if len(c.Services) == 0 {
		c.Services = []membershipv1.Service{Replication}
		if c.hasEtcd() {
			c.Services = append(c.Services, Topology, Rebalancer)
		}
	}
	c.Services = append([]membershipv1.Service{Membership}, c.Services...)
	slices.Sort(c.Services)
	c.Services = slices.Compact(c.Services)
	return c
}

func (c Config) hasEtcd() bool   { return c.Etcd != nil || len(c.EtcdURLs) > 0 }
func (c Config) needsEtcd() bool { return c.hosts(Topology) || c.hosts(Rebalancer) }
func (c Config) embedsEtcd() bool {
	return c.Etcd == nil && slices.Equal(c.EtcdURLs, []string{EmbeddedEtcd})
}

func (c Config) hosts(service membershipv1.Service) bool { return slices.Contains(c.Services, service) }

func (c Config) validate() error {
	switch {
	case !nodeName.MatchString(c.Name):
		return fmt.Errorf("--name %q must be 1 to 63 letters, digits, dots, underscores and hyphens, and begin with a letter or digit", c.Name)
	case c.DataDir == "":
		return errors.New("--data must name the node's directory")
	case c.MaxConnections < 0 || c.MaxCalls < 0:
		return errors.New("--max-connections and --max-calls must be positive")
	}
	if _, _, err := net.SplitHostPort(c.Listen); err != nil {
		return fmt.Errorf("--listen %q is not a host and port such as %s", c.Listen, DefaultListen)
	}
	for _, seed := range c.Join {
		if err := checkDialable("--join", seed); err != nil {
			return err
		}
	}
	return c.validateEtcd()
}

// bind completes the addresses once the node listens on bound.
func (c *Config) bind(bound string) error {
	boundHost, port, err := net.SplitHostPort(bound)
	if err != nil {
		return err
	}
	if c.TLS == nil && !c.Insecure && beyondLoopback(boundHost) {
		return fmt.Errorf("--listen %s is open to other machines, and anyone there could read and delete everything; "+
			"secure it with --certs (see `braid certs --help`), or pass --insecure on a network that you trust", c.Listen)
	}
	if c.Advertise == "" {
		if net.ParseIP(boundHost).IsUnspecified() {
			return fmt.Errorf("--listen %s does not say where others reach this node; add --advertise HOST:%s", c.Listen, port)
		}
		host, _, _ := net.SplitHostPort(c.Listen) // validated
		c.Advertise = net.JoinHostPort(host, port)
		for _, seed := range c.Join {
			if seedHost, _, _ := net.SplitHostPort(seed); beyondLoopback(seedHost) && net.ParseIP(boundHost).IsLoopback() {
				return fmt.Errorf("--join %s could not reach this node back on %s; set --listen to an address of this machine that it can reach", seed, c.Advertise)
			}
		}
	}
	c.ClientAdvertise = cmp.Or(c.ClientAdvertise, c.Advertise)
	return cmp.Or(checkDialable("--advertise", c.Advertise), checkDialable("--client-advertise", c.ClientAdvertise))
}

func checkDialable(flag, addr string) error {
	host, port, err := net.SplitHostPort(addr)
	number, _ := strconv.ParseUint(port, 10, 32) // 0 if it is no number
	if err != nil || host == "" || net.ParseIP(host).IsUnspecified() || number == 0 || number > 65535 {
		return fmt.Errorf("%s %q is not a host and port to connect to, such as 10.0.0.1:7400", flag, addr)
	}
	return nil
}

// beyondLoopback reports whether host is an IP address, and not a loopback one.
func beyondLoopback(host string) bool {
	host, _, _ = strings.Cut(host, "%") // an IPv6 zone
	ip := net.ParseIP(host)
	return ip != nil && !ip.IsLoopback()
}
