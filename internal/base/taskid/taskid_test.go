package taskid

import (
	"slices"
	"testing"
)

func TestParseReversesString(t *testing.T) {
	for text, want := range map[string]ID{
		"counts_0":            {"counts", 0},
		"by_user_7_12":        {"by_user_7", 12},
		"last.one_2147483647": {"last.one", 2147483647},
	} {
		if got, err := Parse(text); err != nil || got != want || want.String() != text {
			t.Errorf("Parse(%q) = %#v, %v; want %#v, which prints as %q", text, got, err, want, want)
		}
	}
}

func TestParseRefusesOtherSpellings(t *testing.T) {
	for _, text := range []string{"", "counts", "_1", "counts_", "counts_-1", "counts_+1", "counts_01", "counts_x", "counts_2147483648"} {
		if got, err := Parse(text); err == nil {
			t.Errorf("Parse(%q) = %#v, want an error", text, got)
		}
	}
}

func TestCompareOrdersByGroupThenPartitionNumber(t *testing.T) {
	got := []ID{{"b", 0}, {"a", 10}, {"a", 9}}
	slices.SortFunc(got, ID.Compare)
	if want := []ID{{"a", 9}, {"a", 10}, {"b", 0}}; !slices.Equal(got, want) {
		t.Errorf("sorted = %v, want %v", got, want)
	}
}
