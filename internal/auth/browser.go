package auth

import (
	"fmt"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"connectrpc.com/connect/v2"
)

// Browsers keeps web pages from elsewhere from driving a node through their
// visitor's browser, which can reach loopback and private addresses.
type Browsers struct {
	hosts   []string
	origins []string
}

// NewBrowsers returns a check that also accepts the given host names, which may
// carry ports, and pages from the given origins.
func NewBrowsers(hosts, origins []string) (*Browsers, error) {
	b := &Browsers{}
	for _, host := range hosts {
		b.hosts = append(b.hosts, hostName(host))
	}
	for _, origin := range origins {
		if u, err := url.Parse(origin); err != nil || u.Host == "" || u.Scheme+"://"+u.Host != origin {
			return nil, fmt.Errorf("--allow-origin %q is not an origin such as https://app.example.com, with no path", origin)
		}
		b.origins = append(b.origins, strings.ToLower(origin))
	}
	return b, nil
}

// Check refuses a request that a foreign page may have made. For a page from an
// allowed origin it sets the CORS headers, and answers a preflight itself.
func (b *Browsers) Check(w http.ResponseWriter, req *http.Request) (answered bool, err error) {
	// A page can point its own domain at this address, and is then of the same
	// origin. TLS defeats that, and no browser speaks HTTP/2 without TLS.
	if req.TLS == nil && req.ProtoMajor < 2 && !b.ownHost(hostName(req.Host)) {
		return false, connect.Errorf(connect.CodePermissionDenied,
			"the host name %.100q is not this node's; use its IP address, or start it with --allow-host", req.Host)
	}
	origin := req.Header.Get("Origin")
	if _, host, _ := strings.Cut(origin, "://"); origin == "" || strings.EqualFold(host, req.Host) {
		return false, nil
	}
	if !slices.Contains(b.origins, origin) {
		return false, connect.Errorf(connect.CodePermissionDenied,
			"pages from %.100q may not call this node; start it with --allow-origin", origin)
	}
	header := w.Header()
	header.Set("Access-Control-Allow-Origin", origin)
	header.Set("Access-Control-Expose-Headers", "*")
	header.Set("Vary", "Origin")
	if req.Method != http.MethodOptions {
		return false, nil
	}
	header.Set("Access-Control-Allow-Headers", "Authorization, *")
	header.Set("Access-Control-Max-Age", "7200")
	w.WriteHeader(http.StatusNoContent)
	return true, nil
}

// ownHost accepts the names that nobody on the Internet can point here.
func (b *Browsers) ownHost(host string) bool {
	return net.ParseIP(host) != nil || !strings.Contains(host, ".") ||
		strings.HasSuffix(host, ".localhost") || slices.Contains(b.hosts, host)
}

func hostName(hostPort string) string {
	return strings.ToLower((&url.URL{Host: hostPort}).Hostname())
}
