package avro_test

import (
	"encoding/binary"
	"fmt"
	"math/big"
	"time"

	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/serde/avro"
	"github.com/millrace/millrace/testutil"
)

// Bytes written under an older schema are read into today's struct.
func ExampleNew() {
	fake, err := testutil.StartRegistry() // In production: registry.New(url).
	if err != nil {
		panic(err)
	}
	defer fake.Close()

	type UserV1 struct {
		ID  string `avro:"id"`
		Age int32  `avro:"age"`
	}
	type User struct {
		ID   string `avro:"id"`
		Age  int64  `avro:"age"`
		City string `avro:"city" default:"none"`
	}
	older, err := avro.New[UserV1](fake.Client(), avro.Name("shop.User"))
	if err != nil {
		panic(err)
	}
	current, err := avro.New[User](fake.Client(), avro.Name("shop.User"))
	if err != nil {
		panic(err)
	}

	topic := serde.Context{Topic: "users"}
	data, err := older.Encode(topic, nil, UserV1{"u1", 30})
	if err != nil {
		panic(err)
	}
	fmt.Printf("% x\n", data)
	user, err := current.Decode(topic, data)
	if err != nil {
		panic(err)
	}
	fmt.Printf("%+v\n", user)
	// Output:
	// 00 00 00 00 01 04 75 31 3c
	// {ID:u1 Age:30 City:none}
}

// A union of several types is a struct with a pointer for each.
func ExamplePlain() {
	type Contact struct {
		Phone *int64  `avro:"long"`
		Email *string `avro:"string"`
	}
	contacts, err := avro.Plain[Contact](avro.Schema(`["null", "long", "string"]`))
	if err != nil {
		panic(err)
	}
	data, err := contacts.Encode(serde.Context{}, nil, Contact{Email: new("a@b")})
	if err != nil {
		panic(err)
	}
	fmt.Printf("% x\n", data)
	// Output: 04 06 61 40 62
}

func ExampleSchemaOf() {
	type Price struct {
		Amount *big.Rat `avro:"amount,decimal(12,2)"`
	}
	schema, err := avro.SchemaOf[Price](avro.Name("shop.Price"))
	if err != nil {
		panic(err)
	}
	fmt.Println(schema)
	// Output: {"type":"record","name":"shop.Price","fields":[{"name":"amount","type":{"type":"bytes","logicalType":"decimal","precision":12,"scale":2}}]}
}

func ExampleSchema_connectTypes() {
	// A writer's schema, or your own, may give a number its unit by Connect's name for it.
	s, err := avro.Plain[time.Time](avro.Schema(`{"type":"long","connect.name":"io.debezium.time.Timestamp"}`))
	if err != nil {
		panic(err)
	}
	instant, err := s.Decode(serde.Context{}, binary.AppendVarint(nil, 1746057600000))
	if err != nil {
		panic(err)
	}
	fmt.Println(instant)
	// Output: 2025-05-01 00:00:00 +0000 UTC
}
