package group

// BoundedRun says where a member is to stop.
type BoundedRun struct {
	// ID differs for each start, so that no answer from an earlier run counts for this one.
	ID string `json:"id"`
	// Until and Close are the user's options, which must be the same for all members.
	Until string `json:"until"`
	Close bool   `json:"close,omitzero"`
	// Offsets holds what the member found those to mean: by topic, the bound of each partition in order.
	Offsets map[string][]int64 `json:"offsets"`
}
