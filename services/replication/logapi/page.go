package logapi

import "github.com/braid/braid/pkg/client"

const (
	defaultRecords = 1000
	defaultBytes   = 1 << 20
	maxBytes       = 4 << 20

	// What a record and a header take in memory, beside their bytes.
	recordCost = 384
	headerCost = 64
)

// size is how much a page holds, or may hold.
type size struct{ records, bytes int }

// cost is the memory of a response of this size: as read, as messages and as encoded.
func (s size) cost() int64 { return int64(3*s.bytes + recordCost*s.records) }

// page gathers the records of one response. It ends with the record that reaches its limit.
type page struct {
	limit      size
	deliveries []client.Delivery
	bytes      int
}

func defaultPage() page { return page{limit: size{defaultRecords, defaultBytes}} }

func (p *page) size() size { return size{len(p.deliveries), p.bytes} }

func (p *page) empty() bool { return len(p.deliveries) == 0 }

func (p *page) full() bool { return len(p.deliveries) >= p.limit.records || p.bytes >= p.limit.bytes }

func (p *page) add(d *client.Delivery) {
	p.deliveries, p.bytes = append(p.deliveries, *d), p.bytes+d.Size()+headerCost*len(d.Headers)
}

// addAll adds all the records of another page or, if it is full before the last of them, none.
func (p *page) addAll(other *page) bool {
	before := *p
	for i := range other.deliveries {
		if p.full() {
			*p = before
			return false
		}
		p.add(&other.deliveries[i])
	}
	return true
}
