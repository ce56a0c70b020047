package jsonschema_test

import (
	"fmt"

	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/serde/jsonschema"
	"github.com/millrace/millrace/testutil"
)

func ExampleNew() {
	fake, err := testutil.StartRegistry() // In production: registry.New(url).
	if err != nil {
		panic(err)
	}
	defer fake.Close()

	type Rating struct {
		Stars int `json:"stars"`
	}
	ratings, err := jsonschema.New[Rating](fake.Client(), `{"properties": {"stars": {"maximum": 5}}}`)
	if err != nil {
		panic(err)
	}
	topic := serde.Context{Topic: "ratings"}
	data, err := ratings.Encode(topic, nil, Rating{4})
	if err != nil {
		panic(err)
	}
	fmt.Printf("%q\n", data)
	_, err = ratings.Encode(topic, nil, Rating{6})
	fmt.Println("six stars are refused:", err != nil)
	// Output:
	// "\x00\x00\x00\x00\x01{\"stars\":4}"
	// six stars are refused: true
}
