package upgrade

import (
	"encoding/json/v2"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	partitions = 4
	cities     = 8
	accounts   = 40
	branches   = 8
	regions    = 3
	// stepMillis is the event time between two steps of input.
	stepMillis = 1000
)

var inputTopics = []string{"sales", "events", "signups", "accounts", "branches"}

// entry is the value of every input record.
type entry struct {
	Ref     string
	Cents   int64
	Payment bool
}

// event is one input record. A nil value is a tombstone.
type event struct {
	topic, key string
	partition  int32
	time       int64
	value      *entry
}

// input makes up records a step at a time, and remembers them.
//
// It keeps to input whose results depend on nothing else in the release too:
//   - Every shop sells in every step, so each window is followed by a later record.
//   - Orders and payments share a topic, so neither can be read ahead of the other.
//   - An order names only a customer who is known to be in the table.
//   - The foreign-key join feeds a table, and no window.
type input struct {
	random *rand.Rand
	// now is the time of the next step.
	now   int64
	steps int
	// tills are the partitions that get sales. The others fall idle.
	tills []int32
	// customers are those that the application has been seen to store.
	customers []string
	// unpaid holds the orders that get a payment, by the step in which they do.
	unpaid map[int][]string
	// stalls are the partitions whose task the next step holds up.
	stalls []int32
	serial int
	sent   []event
}

func newInput(seed uint64) *input {
	return &input{
		random: rand.New(rand.NewPCG(seed, 0)),
		now:    time.Now().Add(-2 * time.Hour).Truncate(time.Minute).UnixMilli(),
		tills:  everyPartition(),
		unpaid: map[int][]string{},
	}
}

func everyPartition() (all []int32) {
	for partition := range int32(partitions) {
		all = append(all, partition)
	}
	return all
}

// step returns the records of the next second of event time.
func (in *input) step() []event {
	first := len(in.sent)
	in.addSales()
	in.addOrders()
	in.addTables()
	in.now += stepMillis
	in.steps++
	return in.sent[first:]
}

// stall makes the task of one partition of sales fall behind the others, by several windows.
func (in *input) stall(partition int32) { in.stalls = append(in.stalls, partition) }

func (in *input) addSales() {
	for _, partition := range in.stalls {
		in.add("sales", in.newKey("slow", partition), &entry{Ref: "city-0/0", Cents: in.cents()})
	}
	in.stalls = nil
	for shop := range 2 * cities {
		till := in.newKey("sale", in.tills[shop%len(in.tills)])
		in.add("sales", till, &entry{Ref: fmt.Sprintf("city-%d/%d", shop/2, shop%2), Cents: in.cents()})
	}
}

// addOrders gives each partition a customer, an order that is paid in two parts, and one that is never paid.
func (in *input) addOrders() {
	for partition := range int32(partitions) {
		in.add("signups", in.newKey("signup", partition), &entry{Ref: in.newKey("customer", partition), Cents: in.cents()})
		paid := in.newKey("order", partition)
		in.add("events", paid, &entry{Ref: in.customer(), Cents: in.cents()})
		in.add("events", in.newKey("order", partition), &entry{Ref: in.customer(), Cents: in.cents()})
		for _, delay := range []int{1, 3} {
			in.unpaid[in.steps+delay] = append(in.unpaid[in.steps+delay], paid)
		}
	}
	for _, order := range in.unpaid[in.steps] {
		in.add("events", order, &entry{Cents: in.cents(), Payment: true})
	}
	delete(in.unpaid, in.steps)
}

// addTables fills both sides of the foreign-key join in the first step, and then changes them.
func (in *input) addTables() {
	if in.steps == 0 {
		for branch := range branches {
			in.placeBranch(branch, branch)
		}
		for account := range accounts {
			in.placeAccount(account, account)
		}
		return
	}
	in.add("accounts", fmt.Sprint("account-", in.random.IntN(accounts)), nil)
	for range 3 {
		in.placeAccount(in.random.IntN(accounts), in.random.IntN(branches))
	}
	if in.steps%5 == 0 {
		in.placeBranch(in.steps/5, in.random.IntN(regions))
	}
}

func (in *input) placeBranch(branch, region int) {
	in.add("branches", fmt.Sprint("branch-", branch%branches), &entry{Ref: fmt.Sprint("region-", region%regions)})
}

func (in *input) placeAccount(account, branch int) {
	in.add("accounts", fmt.Sprint("account-", account), &entry{Ref: fmt.Sprint("branch-", branch%branches), Cents: in.cents()})
}

func (in *input) cents() int64 { return 1 + in.random.Int64N(1_000_000) }

func (in *input) customer() string {
	if len(in.customers) == 0 {
		return "stranger"
	}
	return in.customers[in.random.IntN(len(in.customers))]
}

// newKey returns an unused key that hashes to a partition.
func (in *input) newKey(prefix string, partition int32) string {
	for {
		in.serial++
		if key := fmt.Sprint(prefix, "-", in.serial); partitionOf(key) == partition {
			return key
		}
	}
}

func partitionOf(key string) int32 {
	return int32(kgo.StickyKeyPartitioner(nil).ForTopic("").Partition(&kgo.Record{Key: []byte(key)}, partitions))
}

func (in *input) add(topic, key string, value *entry) {
	in.sent = append(in.sent, event{topic: topic, key: key, partition: partitionOf(key), time: in.now, value: value})
}

func (e event) record(prefix string) (record *kgo.Record, err error) {
	record = &kgo.Record{Topic: prefix + "." + e.topic, Partition: e.partition, Key: []byte(e.key), Timestamp: time.UnixMilli(e.time)}
	if e.value != nil {
		record.Value, err = json.Marshal(e.value)
	}
	return record, err
}
