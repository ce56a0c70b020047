package storequery

import "context"

// Instance is a member of the group. Address is empty unless it advertises one.
type Instance struct {
	Name, Address string
	Self          bool
}

// Holders are the instances that have a partition of a store.
type Holders struct {
	Owner    Instance
	Standbys []Instance
}

// Locate returns the partition that a key belongs to, and who holds it. It reads no row.
func (c *Client) Locate(ctx context.Context, s *Store, key any) (int32, Holders, error) {
	if key == nil {
		return 0, Holders{}, Invalid("store %q cannot place a nil key: no row has a null key", s.Name)
	}
	layout, err := c.shell.CurrentLayout()
	if err != nil {
		return 0, Holders{}, &UnavailableError{Store: s.Name, Partition: -1, Reason: err.Error()}
	}
	partition, err := s.place(ctx, layout, key)
	if err != nil {
		return 0, Holders{}, s.serdeError("place the key", err)
	}
	if partition == anywhere {
		return 0, Holders{}, Invalid("a key of store %q may be in any partition: declare a processor's store with KeyedByRecord, "+
			"or put a Repartition before a table whose keys have a schema id", s.Name)
	}
	holders, err := c.shell.Holders(ctx, s, partition)
	return partition, holders, err
}
