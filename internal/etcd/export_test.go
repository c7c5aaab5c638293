package etcd

import (
	"context"

	clientv3 "go.etcd.io/etcd/client/v3"
)

// Expire ends a lease as etcd does when its holder falls silent.
func (c *Client) Expire(ctx context.Context, fence Fence) error {
	key, err := c.etcd.Get(ctx, fence.Key)
	if err == nil {
		_, err = c.etcd.Revoke(ctx, clientv3.LeaseID(key.Kvs[0].Lease))
	}
	return err
}
