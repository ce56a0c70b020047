package main

import (
	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/streams"
)

// event is one record of a connector. An empty value is the tombstone that follows a delete.
type event struct{ table, key, value string }

// sample is made up.
var sample = []event{
	{"customers", `{"id":1}`, `{"op":"r","before":null,"after":{"id":1,"name":"North Cafe"}}`},
	{"customers", `{"id":2}`, `{"op":"r","before":null,"after":{"id":2,"name":"Harbour Books"}}`},
	{"orders", `{"id":10}`, `{"op":"c","before":null,"after":{"id":10,"customer_id":1,"item":"kettle"}}`},
	{"orders", `{"id":11}`, `{"op":"c","before":null,"after":{"id":11,"customer_id":2,"item":"shelf"}}`},
	{"orders", `{"id":12}`, `{"op":"c","before":null,"after":{"id":12,"customer_id":1,"item":"cups"}}`},
	// An order arrives before its customer.
	{"orders", `{"id":13}`, `{"op":"c","before":null,"after":{"id":13,"customer_id":3,"item":"lamp"}}`},
	{"customers", `{"id":3}`, `{"op":"c","before":null,"after":{"id":3,"name":"Hill School"}}`},
	// A customer's new name reaches all its orders.
	{"customers", `{"id":1}`, `{"op":"u","before":null,"after":{"id":1,"name":"North Bakery"}}`},
	// One order moves to another customer, and one to none.
	{"orders", `{"id":13}`, `{"op":"u","before":null,"after":{"id":13,"customer_id":1,"item":"lamp"}}`},
	{"orders", `{"id":12}`, `{"op":"u","before":null,"after":{"id":12,"customer_id":null,"item":"cups"}}`},
	// A customer is deleted, and then an order.
	{"customers", `{"id":2}`, `{"op":"d","before":{"id":2},"after":null}`},
	{"customers", `{"id":2}`, ``},
	{"orders", `{"id":10}`, `{"op":"d","before":{"id":10},"after":null}`},
	{"orders", `{"id":10}`, ``},
}

// raw returns the event as text, with the topic to send it to.
func (e event) raw(t topics) (streams.Topic[string, string], streams.Record[string, string]) {
	name := t.orders.Name()
	if e.table == "customers" {
		name = t.customers.Name()
	}
	return streams.NewTopic(name, serde.String(), serde.String()), streams.Record[string, string]{Key: e.key,
		Value: e.value, NullValue: e.value == ""}
}
