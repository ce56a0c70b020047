package window

import "github.com/millrace/millrace/internal/engine/storequery"

// HideExpired makes queries pass over the rows that the store no longer retains.
func (spec StoreSpec) HideExpired(readable *storequery.Store) *storequery.Store {
	readable.Floor = func(numbers storequery.Numbers) int64 {
		return numbers.Time(readable.Owner, readable.Windows.Clock) - spec.Retention.Milliseconds() + 1
	}
	return readable
}

func (g *geometry) hideExpired(readable *storequery.Store) *storequery.Store {
	readable.Floor = func(numbers storequery.Numbers) int64 {
		return g.floor(numbers.Time(readable.Owner, readable.Windows.Clock))
	}
	return readable
}
