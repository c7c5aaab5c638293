package ring

import "cmp"

// eraLength is far more tenures, and versions, than a holder can get through while it is cut off.
const eraLength = 1_000_000_000

// Epoch identifies one tenure of the lease.
type Epoch struct {
	Counter uint64
	Holder  string
}

// Compare orders epochs by counter, then by holder.
func (e Epoch) Compare(other Epoch) int {
	return cmp.Or(cmp.Compare(e.Counter, other.Counter), cmp.Compare(e.Holder, other.Holder))
}

// Next is the epoch of the holder that follows e on the same etcd.
func (e Epoch) Next(holder string) Epoch { return Epoch{Counter: e.Counter + 1, Holder: holder} }

// Era counts the adoptions before e. A holder that meets a later era is on a former etcd, and
// stands down where it would otherwise outbid.
func (e Epoch) Era() uint64 { return e.Counter / eraLength }

// NextEra is the epoch of the holder that adopts the ring after e.
func (e Epoch) NextEra(holder string) Epoch {
	return Epoch{Counter: (e.Era() + 1) * eraLength, Holder: holder}
}
