package main

import (
	"context"
	"fmt"

	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/streams"
)

// rowKey is the key of a change event: the row's primary key.
type rowKey struct {
	ID int64 `json:"id"`
}

// change is a change event, as Debezium's JSON converter writes it with schemas
// turned off. The row as it was is left out, because a table remembers that.
type change[Row any] struct {
	// Op is c for create, r for a snapshot's read, u for update and d for delete.
	Op    string `json:"op"`
	After *Row   `json:"after"`
}

type customer struct {
	Name string `json:"name"`
}

type order struct {
	// CustomerID is null for a guest's order.
	CustomerID *int64 `json:"customer_id"`
	Item       string `json:"item"`
}

type orderView struct {
	Item string `json:"item"`
	// Customer is empty for a guest, and for a customer who is not in the table.
	Customer string `json:"customer,omitempty"`
}

type topics struct {
	customers streams.Topic[rowKey, change[customer]]
	orders    streams.Topic[rowKey, change[order]]
	views     streams.Topic[rowKey, orderView]
}

func newTopics(prefix string) topics {
	keys := serde.JSON[rowKey]()
	return topics{
		customers: streams.NewTopic(prefix+"-shop.customers", keys, serde.JSON[change[customer]]()),
		orders:    streams.NewTopic(prefix+"-shop.orders", keys, serde.JSON[change[order]]()),
		views:     streams.NewTopic(prefix+"-order-views", keys, serde.JSON[orderView]()),
	}
}

func newTopology(t topics) (*streams.Topology, error) {
	b := streams.NewBuilder()
	b.Use(serde.JSON[orderView]())
	mirror(b, "orders", t.orders).
		LeftJoinForeign("views", mirror(b, "customers", t.customers), customerOf, view).
		ToStream().To(t.views)
	return b.Build()
}

// mirror keeps a copy of a database table. A changed primary key needs no care:
// it arrives as a delete and a create.
func mirror[Row any](b *streams.Builder, name string, changes streams.Topic[rowKey, change[Row]]) streams.Table[rowKey, Row] {
	return b.Stream(changes).TryMapValues(rowAfter[Row]).ToTable(name, streams.ValueSerde(serde.JSON[Row]()))
}

func rowAfter[Row any](_ context.Context, _ rowKey, c change[Row]) (row Row, err error) {
	switch {
	case c.Op == "d":
		return row, streams.ErrTombstone
	case c.After == nil:
		return row, fmt.Errorf("a change event with op %q has no row: "+
			"turn the converter's schemas off, and have the connector skip truncates", c.Op)
	default:
		return *c.After, nil
	}
}

func customerOf(_ rowKey, o order) (rowKey, bool) {
	if o.CustomerID == nil {
		return rowKey{}, false
	}
	return rowKey{ID: *o.CustomerID}, true
}

func view(o order, c streams.Optional[customer]) orderView {
	return orderView{Item: o.Item, Customer: c.Value.Name}
}
