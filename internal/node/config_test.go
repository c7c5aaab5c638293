package node

import (
	"cmp"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/braid/braid/internal/auth/pki"
)

func TestDefaultServicesFollowJoinAndEtcd(t *testing.T) {
	join, etcd := []string{"seed:1"}, []string{"http://localhost:1"}
	all := services(Membership, Topology, Rebalancer, Replication)

	alone := Config{}.withDefaults()
	require.Equal(t, all, alone.Services)
	require.True(t, alone.embedsEtcd())
	require.Equal(t, services(Membership, Replication), Config{Join: join}.withDefaults().Services)
	require.Equal(t, all, Config{Join: join, EtcdURLs: etcd}.withDefaults().Services)
	require.Equal(t, services(Membership, Topology), Config{Services: services(Topology)}.withDefaults().Services)
}

func TestUnsafeAndSenselessConfigsAreRefusedWithARemedy(t *testing.T) {
	for want, cfg := range map[string]Config{
		"or pass --insecure":        {Listen: "0.0.0.0:7400"},
		"secure it with --certs":    {Listen: "[fe80::1%eth0]:7400"},
		"add --advertise HOST:7400": {Listen: "0.0.0.0:7400", TLS: &pki.Config{}},
		`--advertise "0.0.0.0:1"`:   {Advertise: "0.0.0.0:1"},
		`--join "seed"`:             {Join: []string{"seed"}},
		"reach this node back":      {Join: []string{"192.0.2.1:7400"}},
		"need etcd; give --etcd":    {Join: []string{"seed:1"}, Services: services(Rebalancer)},
		"host both topology and":    {Services: services(Topology)},
		"is not a URL":              {EtcdURLs: []string{"localhost:2379"}},
		"cross the network":         {EtcdURLs: []string{"http://etcd.test:2379"}, TLS: &pki.Config{}},
		"add --certs":               {EtcdURLs: []string{"https://etcd.test:2379"}},
		"--name":                    {Name: "two words"},
	} {
		cfg.Name, cfg.DataDir = cmp.Or(cfg.Name, "n1"), "data"
		cfg = cfg.withDefaults()
		err := cfg.validate()
		if err == nil {
			err = cfg.bind(cfg.Listen)
		}
		require.ErrorContains(t, err, want)
	}
}
