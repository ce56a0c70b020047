package serde_test

import (
	"bytes"
	"cmp"
	"fmt"
	"net/netip"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/millrace/millrace/serde"
)

type userID string

func TestNamedPrimitivesHaveTheirPrimitivesBytes(t *testing.T) {
	type (
		blob  []byte
		flag  bool
		count int
		short int16
		code  int32
		ratio float32
		price float64
	)
	roundTrip(t, serde.Named[userID](), "é", "c3a9")
	roundTrip(t, serde.Named[blob](), blob{1, 2}, "0102")
	roundTrip(t, serde.Named[flag](), true, "01")
	roundTrip(t, serde.Named[count](), -1, "ffffffffffffffff")
	roundTrip(t, serde.Named[short](), -2, "fffe")
	roundTrip(t, serde.Named[code](), 258, "00000102")
	roundTrip(t, serde.Named[time.Duration](), 258, "0000000000000102")
	roundTrip(t, serde.Named[ratio](), 1.5, "3fc00000")
	roundTrip(t, serde.Named[price](), -2, "c000000000000000")
	refuses(t, serde.Named[code](), "1", "takes 4 bytes")
	if serde.Named[post]() != nil || serde.Named[uint64]() != nil || serde.Named[[]code]() != nil {
		t.Error("a type with no primitive has a serde")
	}
}

func addressSerde() serde.Serde[netip.Addr] {
	return serde.Convert(serde.String(), netip.ParseAddr, func(a netip.Addr) (string, error) {
		if !a.IsValid() {
			return "", fmt.Errorf("no address")
		}
		return a.String(), nil
	})
}

func TestConvertPassesErrorsOn(t *testing.T) {
	roundTrip(t, addressSerde(), netip.IPv6Loopback(), "3a3a31")
	refuses(t, addressSerde(), "x", "ParseAddr")
	if data, err := addressSerde().Encode(serde.Context{}, []byte("kept"), netip.Addr{}); err == nil || string(data) != "kept" {
		t.Errorf("got %q, %v", data, err)
	}
}

func checkOrder[A, B cmp.Ordered](t *testing.T, first *rapid.Generator[A], second *rapid.Generator[B]) {
	s := serde.OrderedPair[A, B]()
	rapid.Check(t, func(t *rapid.T) {
		draw := func() (serde.Pair[A, B], []byte) {
			p := serde.Pair[A, B]{First: first.Draw(t, "first"), Second: second.Draw(t, "second")}
			data, _ := s.Encode(serde.Context{}, nil, p)
			if got, err := s.Decode(serde.Context{}, data); err != nil || got != p {
				t.Fatalf("%v is read back as %v, %v", p, got, err)
			}
			return p, data
		}
		p, pBytes := draw()
		q, qBytes := draw()
		if want := cmp.Or(cmp.Compare(p.First, q.First), cmp.Compare(p.Second, q.Second)); bytes.Compare(pBytes, qBytes) != want {
			t.Fatalf("%v and %v compare as %d, but not their bytes", p, q, want)
		}
	})
}

func TestOrderedPairsSortAsTheirValues(t *testing.T) {
	awkward := rapid.Map(rapid.SliceOfN(rapid.SampledFrom([]byte{0, 1, 'a', 0xff}), 0, 3), func(b []byte) userID { return userID(b) })
	checkOrder(t, awkward, awkward)
	checkOrder(t, awkward, rapid.Int64())
	checkOrder(t, rapid.Int8Range(-1, 1), rapid.Float64())
	checkOrder(t, rapid.Uint64(), rapid.Float32())
}

func TestOrderedPairsBytes(t *testing.T) {
	s := serde.OrderedPair[string, int16]()
	roundTrip(t, s, serde.Pair[string, int16]{First: "a\x00", Second: -1}, "6100ff0001"+"7fffffffffffffff")
	refuses(t, s, "a", "no end")
	refuses(t, s, "a\x00\x011234", "takes 8 bytes")
	refuses(t, s, "a\x00\x0112345678", "does not fit a int16")
	refuses(t, s, "a\x00\x01\x80\x00\x00\x00\x00\x00\x00\x00!", "1 bytes are left")
}

func ExampleNamed() {
	type UserID string
	data, _ := serde.Named[UserID]().Encode(serde.Context{}, nil, "u7")
	fmt.Printf("%s\n", data)
	// Output: u7
}

func ExampleConvert() {
	instants := serde.Convert(serde.Int64(),
		func(millis int64) (time.Time, error) { return time.UnixMilli(millis).UTC(), nil },
		func(t time.Time) (int64, error) { return t.UnixMilli(), nil })
	fmt.Println(instants.Decode(serde.Context{}, []byte{0, 0, 0, 0, 0, 0, 0x03, 0xe8}))
	// Output: 1970-01-01 00:00:01 +0000 UTC <nil>
}

func ExampleOrderedPair() {
	type key = serde.Pair[string, int64]
	keys := serde.OrderedPair[string, int64]()
	ninth, _ := keys.Encode(serde.Context{}, nil, key{First: "ada", Second: 9})
	tenth, _ := keys.Encode(serde.Context{}, nil, key{First: "ada", Second: 10})
	fmt.Println(bytes.Compare(ninth, tenth))
	// Output: -1
}
