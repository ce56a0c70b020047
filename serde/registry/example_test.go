package registry_test

import (
	"fmt"

	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/serde/avro"
	"github.com/millrace/millrace/serde/registry"
	"github.com/millrace/millrace/testutil"
)

func ExampleClient_With() {
	fake, err := testutil.StartRegistry()
	if err != nil {
		panic(err)
	}
	defer fake.Close()

	client, err := registry.New(fake.URL(), registry.BasicAuth("app", "secret"))
	if err != nil {
		panic(err)
	}
	type Refund struct{ Cents int64 }
	refunds, err := avro.New[Refund](client.With(registry.TopicRecordSubjects()), avro.Name("shop.Refund"))
	if err != nil {
		panic(err)
	}
	if _, err := refunds.Encode(serde.Context{Topic: "events"}, nil, Refund{250}); err != nil {
		panic(err)
	}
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
