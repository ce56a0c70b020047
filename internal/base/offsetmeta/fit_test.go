package offsetmeta

import (
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"maps"
	"math"
	"os"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/millrace/millrace/internal/base/record"
)

// decodeVersion1 is the decoder of the release that knows no tables. It must not change.
func decodeVersion1(text string) map[string]int64 {
	entries := map[string]int64{}
	data, _ := base64.StdEncoding.DecodeString(text)
	for rest := data[min(len(data), 13):]; len(rest) >= 12; {
		size := binary.BigEndian.Uint32(rest)
		if uint64(size) > uint64(len(rest)-12) {
			break
		}
		entries[string(rest[4:4+size])] = int64(binary.BigEndian.Uint64(rest[4+size:]))
		rest = rest[12+size:]
	}
	return entries
}

const noon = 1_700_000_000_000

func stepName(i int) string { return fmt.Sprint("orders-per-customer-", i) }

// windowSteps returns the numbers of steps that are about as far as each other, with windows of many sizes.
func windowSteps(count int) map[string]int64 {
	numbers := map[string]int64{}
	for i := range count {
		numbers[stepName(i)+":seen"] = noon + int64(i*7919%60_000)
		numbers[stepName(i)+":time"] = noon
		numbers[stepName(i)+":emitted"] = noon - int64(i)*3_600_000
		numbers[stepName(i)+":emitted-rows"] = int64(i) * 1000
	}
	return numbers
}

// withWatermarks adds numbers that the first release does not have, for a topic that is read and some that are written.
func withWatermarks(numbers map[string]int64, written int) map[string]int64 {
	numbers = maps.Clone(numbers)
	numbers["in-repartition:watermark"] = noon
	numbers["in-repartition:offset"] = 12345
	for i := range written {
		for field, value := range map[string]int64{"watermark": noon, "held": math.MaxInt64, "shift": -3_600_000, "busy": noon} {
			numbers[fmt.Sprintf("out%d-repartition:%s", i, field)] = value
		}
	}
	return numbers
}

func changelogEnds(count int) map[string]int64 {
	ends := map[string]int64{}
	for i := range count {
		ends[ChangelogEntry("", "", [16]byte{1, byte(i), byte(i >> 8)})] = int64(i) * 7_654_321
	}
	return ends
}

var redriven = map[string]int64{RedriveRequestEntry: math.MinInt64 / 3, RedrivePositionEntry: 5, RedriveFedEntry: 6, StampEntry: 7}

// commit returns the largest metadata that a shell makes of a task's numbers.
func commit(t rapid.TB, numbers, ends map[string]int64) string {
	t.Helper()
	if err := Check(numbers, len(ends)); err != nil {
		t.Fatal(err)
	}
	text := Add(Add(Encode(noon, Pack(numbers, len(ends))), ends), redriven)
	if len(text) > MaxBytes {
		t.Fatalf("the metadata has %d bytes", len(text))
	}
	return text
}

func wantAll(t rapid.TB, text string, sets ...map[string]int64) {
	t.Helper()
	_, numbers := Decode(text)
	for _, set := range sets {
		for name, want := range set {
			if got, found := numbers.Get(name); !found || got != want {
				t.Fatalf("%s is %d (found: %v), want %d", name, got, found, want)
			}
		}
	}
}

func TestAHundredWindowedStepsFitWithEveryChangelogsEnd(t *testing.T) {
	numbers, ends := withWatermarks(windowSteps(100), 1), changelogEnds(100)
	text := commit(t, numbers, ends)
	wantAll(t, text, numbers, ends, redriven)
	if _, decoded := Decode(text); decoded.Value(stepName(100)+":time") != 0 || decoded.Value(stepName(0)+":other") != 0 {
		t.Error("it has a number that was not committed")
	}
	t.Logf("%d bytes", len(text))
}

func TestWhatIsAdmittedFitsWhateverItsValues(t *testing.T) {
	value := rapid.Custom(func(t *rapid.T) int64 {
		// Rapid prefers small numbers, and the product spreads them over all 47 bits.
		spread := rapid.Int64().Draw(t, "seed") * 0x2545f4914f6cdd1d >> 17
		return rapid.SampledFrom([]int64{spread, spread, spread, spread ^ math.MinInt64, record.NoTime, math.MaxInt64}).Draw(t, "value")
	})
	rapid.Check(t, func(t *rapid.T) {
		steps := rapid.SampledFrom([]int{1, 11, 12, 13, 14, 20, 100}).Draw(t, "steps")
		numbers, ends := withWatermarks(windowSteps(steps), rapid.IntRange(0, 2).Draw(t, "topics")), changelogEnds(steps)
		for _, name := range sortedNames(numbers) {
			numbers[name] = value.Draw(t, name)
		}
		text := commit(t, numbers, ends)
		wantAll(t, text, numbers, redriven)
		_, decoded := Decode(text)
		for name, want := range ends {
			if got, found := decoded.Get(name); found && got != want {
				t.Fatalf("%s is %d, want %d", name, got, want)
			}
		}
	})
}

func sortedNames(entries map[string]int64) []string {
	_, names := tabulate(entries)
	return names
}

func TestTheLargestSubtopologyFitsAndOneMoreStepIsRefused(t *testing.T) {
	const most = 104
	numbers := windowSteps(most)
	for i, name := range sortedNames(numbers) {
		numbers[name] = int64(i) * 0x2545f4914f6cdd1d >> 17
	}
	wantAll(t, commit(t, numbers, changelogEnds(most)), numbers)
	if err := Check(windowSteps(most+1), most+1); err == nil || !strings.Contains(err.Error(), "split the sub-topology") {
		t.Errorf("one more gives %v", err)
	}
}

func TestAnyInt64SurvivesPacking(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		name := rapid.StringMatching(`[a-c](:[a-c]{0,2}){0,2}`)
		numbers := rapid.MapOf(name, rapid.Int64()).Draw(t, "numbers")
		text := Encode(0, packIf(numbers, every))
		_, decoded := Decode(text)
		if got := Unpack(decoded.Entries(), []string{"a", "b:time", "c"}); !maps.Equal(got, numbers) {
			t.Fatalf("got %v", got)
		}
		if again := Encode(0, decoded.Entries()); again != text {
			t.Fatalf("%q is passed on as %q", text, again)
		}
	})
}

// allOfVersion1 has a number of each kind that the first release commits.
var allOfVersion1 = []string{
	"a:seen", "a:time", "a:emitted", "a:emitted-rows", "b:rows:seen", "b:rows:time", "c:history:seen", "c:history:time",
	"d:process:seen", "d:process:time", "d:0:1:1000", "d:12:2:1000+3", "e-ttl:event time", "e-ttl:wall clock", "f-repartition:progress",
	"g:releasing", "g:sequence", "g:l:newest", "g:l:closed", "g:l:sequence", "g:l:oldest", "g:l:held", "g:r:held",
}

func TestWhatFittedTheFirstReleaseStaysAsItReadsIt(t *testing.T) {
	ends, old := changelogEnds(20), map[string]int64{}
	for i, name := range allOfVersion1 {
		old[name] = int64(i)
	}
	all := maps.Clone(old)
	maps.Copy(all, ends)
	maps.Copy(all, redriven)
	if got := commit(t, old, ends); got != Encode(noon, all) || !maps.Equal(decodeVersion1(got), all) {
		t.Errorf("a small task commits %q", got)
	}

	// A long name takes the last byte that the release allowed.
	filler := strings.Repeat("x", capacity-len(encode(0, all))-entryOverhead-len(":time")) + ":time"
	old[filler] = 99
	if size := len(commit(t, old, ends)); size != MaxBytes {
		t.Fatalf("the fullest task commits %d bytes", size)
	}
	numbers := withWatermarks(old, 5)
	numbers["a/a:time"] = 3
	text := commit(t, numbers, ends)
	wantAll(t, text, numbers, ends, redriven)
	maps.Copy(old, redriven)
	if got := decodeVersion1(text); !maps.Equal(got, old) {
		t.Errorf("the release reads %v, want %v", got, old)
	}
}

func TestAPlainAndAPackedEntryMergeToTheLarger(t *testing.T) {
	var numbers Numbers
	numbers.Merge(Encode(0, map[string]int64{"a:time": 1, "b:time": 9}))
	numbers.Merge(Encode(0, packIf(map[string]int64{"a:time": 2, "b:time": 8}, every)))
	named := Unpack(numbers.Entries(), []string{"a", "b"})
	if want := map[string]int64{"a:time": 2, "b:time": 9}; !maps.Equal(named, want) {
		t.Errorf("got %v, want %v", named, want)
	}
	if a, b := numbers.Value("a:time"), numbers.Value("b:time"); a != 2 || b != 9 {
		t.Errorf("got %d and %d, want 2 and 9", a, b)
	}
}

func TestNamesWithOneDigestAreRefusedOnlyIfTheyArePacked(t *testing.T) {
	numbers := map[string]int64{"step-4133:time": 1, "step-72107:time": 2}
	wantAll(t, commit(t, numbers, nil), numbers)
	maps.Copy(numbers, windowSteps(50))
	if err := Check(numbers, 50); err == nil || !strings.Contains(err.Error(), `"step-4133" and "step-72107"`) {
		t.Errorf("got %v", err)
	}
}

func TestTablesThatAreCutShortGiveNoWrongNumber(t *testing.T) {
	numbers := packIf(withWatermarks(windowSteps(3), 1), every)
	data := encode(noon, numbers)
	for size := range len(data) {
		_, decoded := Decode(base64.StdEncoding.EncodeToString(data[:size]))
		for name, value := range decoded.Entries() {
			if want, has := numbers[name]; !has || value != want {
				t.Fatalf("the first %d bytes give %s as %d", size, name, value)
			}
		}
	}
}

// The file comes from a separate implementation of docs/internals/formats.md. It is never changed.
func TestPackedTablesKeepTheirBytes(t *testing.T) {
	file, err := os.ReadFile("testdata/packed-v1.txt")
	if err != nil {
		t.Fatal(err)
	}
	text := strings.TrimSpace(string(file))
	numbers := map[string]int64{
		"hours:time": noon, "hours:emitted": math.MaxInt64, "minutes:time": noon + 5, "minutes:emitted": noon - 60_000,
		"x-this-join-store/x:time": record.NoTime, "@_wEAAAAAAAAAAAAAAAAAAA": 300,
	}
	entries := packIf(numbers, every)
	entries[StampEntry] = 7
	if got := Encode(noon, entries); got != text {
		t.Errorf("got %q, want %q", got, text)
	}
	wantAll(t, text, numbers, map[string]int64{StampEntry: 7})
}

func BenchmarkCommit(b *testing.B) {
	for _, steps := range []int{1, 100} {
		b.Run(fmt.Sprint(steps, " steps"), func(b *testing.B) {
			numbers, ends := windowSteps(steps), changelogEnds(steps)
			for b.Loop() {
				Add(Encode(noon, Pack(numbers, steps)), ends)
			}
		})
	}
}
