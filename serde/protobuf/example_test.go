package protobuf_test

import (
	"fmt"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/serde/protobuf"
	"github.com/millrace/millrace/testutil"
)

func ExampleNew() {
	fake, err := testutil.StartRegistry() // In production: registry.New(url).
	if err != nil {
		panic(err)
	}
	defer fake.Close()

	times, err := protobuf.New[*timestamppb.Timestamp](fake.Client())
	if err != nil {
		panic(err)
	}
	topic := serde.Context{Topic: "times"}
	data, err := times.Encode(topic, nil, &timestamppb.Timestamp{Seconds: 60})
	if err != nil {
		panic(err)
	}
	fmt.Printf("header % x, indexes % x, message % x\n", data[:5], data[5:6], data[6:])
	decoded, err := times.Decode(topic, data)
	if err != nil {
		panic(err)
	}
	fmt.Println(decoded.AsTime())
	// Output:
	// header 00 00 00 00 01, indexes 00, message 08 3c
	// 1970-01-01 00:01:00 +0000 UTC
}
