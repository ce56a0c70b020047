package lease

import (
	"fmt"

	"github.com/millrace/millrace/internal/kafka/group"
)

// CheckMembers refuses a group with a member that would ignore orders. It cannot judge those whose profiles a rebalance hides.
func CheckMembers(app string, described group.Description) error {
	for _, m := range described.Members {
		if m.Profile.Process != "" && !m.Profile.ObeysOrders {
			return fmt.Errorf("instance %q of application %q, on host %s, runs a release of Millrace that cannot be held: "+
				"upgrade every instance first", m.Name, app, m.Host)
		}
	}
	return nil
}
