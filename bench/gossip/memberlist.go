package main

import (
	"crypto/rand"
	"io"
	"net"
	"net/netip"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/memberlist"
)

// memberlists runs hashicorp/memberlist with its LAN defaults. Its packets can be lost, its streams
// cannot.
type memberlists struct {
	*world
	byName, byAddress sync.Map // of *peer
	lastIP            netip.Addr
}

// peer is one memberlist with its transport and delegates.
type peer struct {
	all     *memberlists
	name    string
	address *net.UDPAddr
	list    *memberlist.Memberlist
	meta    atomic.Value
	packets chan *memberlist.Packet
	streams chan net.Conn
}

func newMemberlists(w *world) *memberlists {
	return &memberlists{world: w, lastIP: netip.MustParseAddr("10.0.0.0")}
}

func (m *memberlists) peer(name string) *peer {
	found, _ := m.byName.Load(name)
	return found.(*peer)
}

func (m *memberlists) start(name string) {
	m.lastIP = m.lastIP.Next()
	p := &peer{
		all:     m,
		name:    name,
		address: net.UDPAddrFromAddrPort(netip.AddrPortFrom(m.lastIP, 7946)),
		packets: make(chan *memberlist.Packet, 1024),
		streams: make(chan net.Conn, 1024),
	}
	p.meta.Store("rack=r1")
	m.byName.Store(name, p)
	m.byAddress.Store(p.address.String(), p)

	cfg := memberlist.DefaultLANConfig()
	cfg.Name, cfg.Transport, cfg.Delegate, cfg.Events, cfg.LogOutput = name, p, p, p, io.Discard
	var err error
	p.list, err = memberlist.Create(cfg)
	m.check(err)
	if name != seed {
		_, err = p.list.Join([]string{m.peer(seed).address.String()})
		m.check(err)
	}
}

func (m *memberlists) stop(name string) {
	if err := m.peer(name).list.Shutdown(); err != nil {
		m.Error(err)
	}
}

// change updates a member's metadata, the nearest thing that memberlist has to a ring.
func (m *memberlists) change(name string) {
	p := m.peer(name)
	p.meta.Store(rand.Text()[:7])
	go func() {
		// It returns only when the source has finished gossiping, which may be after all know.
		if err := p.list.UpdateNode(time.Minute); err != nil && !m.isKilled(name) {
			m.Error(err)
		}
	}()
}

func (p *peer) at(address string) *peer {
	found, _ := p.all.byAddress.Load(address)
	return found.(*peer)
}

func (p *peer) WriteTo(packet []byte, address string) (time.Time, error) {
	if to := p.at(address); p.all.send(p.name, to.name, len(packet)) {
		packet = slices.Clone(packet)
		time.AfterFunc(latency, func() {
			to.packets <- &memberlist.Packet{Buf: packet, From: p.address, Timestamp: time.Now()}
		})
	}
	return time.Now(), nil
}

func (p *peer) DialTimeout(address string, timeout time.Duration) (net.Conn, error) {
	to := p.at(address)
	if p.all.cut(p.name, to.name) {
		time.Sleep(timeout)
		return nil, os.ErrDeadlineExceeded
	}
	near, far := net.Pipe()
	to.streams <- far
	return meteredConn{near, p.all.world}, nil
}

func (p *peer) FinalAdvertiseAddr(string, int) (net.IP, int, error) {
	return p.address.IP, p.address.Port, nil
}

func (p *peer) PacketCh() <-chan *memberlist.Packet { return p.packets }
func (p *peer) StreamCh() <-chan net.Conn           { return p.streams }
func (p *peer) Shutdown() error                     { return nil }

func (p *peer) NotifyJoin(node *memberlist.Node) {
	if node.Name != p.name {
		p.all.joins.Add(1)
	}
}

func (p *peer) NotifyLeave(node *memberlist.Node) { p.all.sawDeath(p.name, node.Name) }
func (p *peer) NotifyUpdate(*memberlist.Node)     { p.all.changes.Add(1) }

func (p *peer) NodeMeta(int) []byte           { return []byte(p.meta.Load().(string)) }
func (*peer) NotifyMsg([]byte)                {}
func (*peer) GetBroadcasts(int, int) [][]byte { return nil }
func (*peer) LocalState(bool) []byte          { return nil }
func (*peer) MergeRemoteState([]byte, bool)   {}
