package registry_test

import (
	"fmt"

	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/serde/avro"
	"github.com/millrace/millrace/serde/registry"
	"github.com/millrace/millrace/testutil"
)

func ExampleClient_With() {
	fake := must(testutil.StartRegistry())
	defer fake.Close()

	client := must(registry.New(fake.URL(), registry.BasicAuth("app", "secret")))
	type Refund struct{ Cents int64 }
	refunds := must(avro.New[Refund](client.With(registry.TopicRecordSubjects()), avro.Name("shop.Refund")))
	must(refunds.Encode(serde.Context{Topic: "events"}, nil, Refund{250}))
	fmt.Println(fake.Subjects())
	// Output: [events-shop.Refund]
}

func ExampleHeader() {
	// Confluent Cloud's OAuth names the cluster and the identity pool beside the token.
	_, err := registry.New("https://registry.example.com",
		registry.BearerToken("token"),
		registry.Header("target-sr-cluster", "lsrc-123"),
		registry.Header("Confluent-Identity-Pool-Id", "pool-abc"))
	fmt.Println(err)
	// Output: <nil>
}
