"""Confluent's side of the exchange.

    peer.py write URL FILES   prints each case as its serializer writes it
    peer.py read URL FILES    takes records on standard input, and fails unless each reads as its case's value

FILES is a FileDescriptorSet in base64, which holds the Protobuf messages.
"""

import base64
import datetime
import decimal
import json
import sys
import uuid

from confluent_kafka.schema_registry import (
    Schema,
    SchemaReference,
    SchemaRegistryClient,
    header_schema_id_serializer,
    topic_subject_name_strategy,
)
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONDeserializer, JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufDeserializer, ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf import descriptor_pb2, message_factory

MAY_DAY = datetime.datetime(2025, 5, 1, tzinfo=datetime.timezone.utc)


def record(name, **fields):
    return {"type": "record", "name": name, "fields": [{"name": n, "type": t} for n, t in fields.items()]}


MESSAGES = message_factory.GetMessages(descriptor_pb2.FileDescriptorSet.FromString(base64.b64decode(sys.argv[3])).file)
POOL = MESSAGES["test.All"].DESCRIPTOR.file.pool


def message(name, **fields):
    return message_factory.GetMessageClass(POOL.FindMessageTypeByName(name))(**fields)


def logical(kind, name, **more):
    return {"type": kind, "logicalType": name, **more}


LINE = record("shop.Line", sku="string", count="int")
ORDER = record(
    "shop.Order",
    id=logical("string", "uuid"),
    number="long",
    total=logical("bytes", "decimal", precision=12, scale=2),
    placed=logical("long", "timestamp-millis"),
    due=logical("int", "date"),
    state={"type": "enum", "name": "State", "symbols": ["NEW", "PAID"]},
    coupon=["null", "string"],
    lines={"type": "array", "items": LINE},
    tags={"type": "map", "values": "double"},
    gift="boolean",
)
ORDER_VALUE = {
    "id": uuid.UUID("123e4567-e89b-12d3-a456-426614174000"),
    "number": -(2**63),
    "total": decimal.Decimal("-1234.50"),
    "placed": MAY_DAY + datetime.timedelta(milliseconds=1),
    "due": MAY_DAY.date(),
    "state": "PAID",
    "coupon": None,
    "lines": [{"sku": "té 😀", "count": 2}],
    "tags": {"a": 0.5, "b": -1e300},
    "gift": True,
}
USER = {
    "title": "User",
    "type": "object",
    "required": ["name", "id"],
    "properties": {
        "name": {"type": "string", "pattern": "^(?!admin)"},
        "id": {"type": "integer"},
        "seen": {"type": "string", "format": "date-time"},
    },
}
USER_VALUE = {"name": "Åsa", "id": 1234567890123456789, "seen": "2025-05-01T00:00:00"}

# Each case is a format, a schema, a value, and how it is written.
CASES = {
    "avro-record": ("avro", ORDER, ORDER_VALUE, ""),
    "avro-header": ("avro", ORDER, ORDER_VALUE, "header"),
    "avro-reference": ("avro", record("shop.Cart", line="shop.Line"), {"line": {"sku": "a", "count": 1}}, "reference"),
    "avro-key": ("avro", {"type": "string"}, "k1", "key"),
    "avro-bytes": ("avro", {"type": "bytes"}, b"\x02\x07", ""),
    "avro-decimal": ("avro", logical("bytes", "decimal", precision=5, scale=2), b"\x02\x7b", ""),
    "avro-debezium": (
        "avro",
        record("db.Value", at={"type": "long", "connect.name": "io.debezium.time.Timestamp"}),
        {"at": 1746057600000},
        "",
    ),
    "protobuf-fields": (
        "protobuf",
        None,
        message("goproto.protoc.proto3.FieldTestMessage", optional_string="té", optional_sint64=-7, map_int32_int64={1: 2}),
        "",
    ),
    "protobuf-after-maps": ("protobuf", None, message("goproto.protoc.proto3.FieldTestMessage.Message"), ""),
    "protobuf-nested": ("protobuf", None, message("goproto.protoc.proto2.Layer1.Layer2", l3={}), ""),
    "protobuf-header": ("protobuf", None, message("goproto.protoc.proto2.Layer1.Layer2", l3={}), "header"),
    "protobuf-imports": ("protobuf", None, message("test.All", am1={}), ""),
    "json": ("json", USER, USER_VALUE, ""),
    "json-header": ("json", USER, USER_VALUE, "header"),
}
BY_TOPIC = {"subject.name.strategy": topic_subject_name_strategy}


def context(topic, how, headers):
    return SerializationContext(topic, MessageField.KEY if how == "key" else MessageField.VALUE, headers)


def serializer(client, kind, schema, value, how):
    conf = dict(BY_TOPIC)
    if how == "header":
        conf["schema.id.serializer"] = header_schema_id_serializer
    if kind == "protobuf":
        return ProtobufSerializer(type(value), client, conf)
    if kind == "json":
        return JSONSerializer(json.dumps(schema), client, conf=conf)
    references = []
    if how == "reference":
        client.register_schema("line", Schema(json.dumps(LINE), "AVRO"))
        references = [SchemaReference("shop.Line", "line", 1)]
    return AvroSerializer(client, Schema(json.dumps(schema), "AVRO", references), conf=conf)


def deserializer(client, kind, value):
    if kind == "protobuf":
        return ProtobufDeserializer(type(value), dict(BY_TOPIC), client)
    if kind == "json":
        return JSONDeserializer(None, schema_registry_client=client, conf=dict(BY_TOPIC))
    return AvroDeserializer(client, conf=dict(BY_TOPIC))


def text(data):
    return base64.b64encode(data).decode()


def write(client):
    records = []
    for name, (kind, schema, value, how) in CASES.items():
        place = context(name, how, [])
        data = serializer(client, kind, schema, value, how)(value, place)
        headers = [{"Key": key, "Value": text(header)} for key, header in place.headers]
        records.append({"Case": name, "Topic": name, "IsKey": how == "key", "Headers": headers, "Data": text(data)})
    json.dump(records, sys.stdout)


def read(client):
    for r in json.load(sys.stdin):
        kind, _, want, how = CASES[r["Case"]]
        if kind == "json":  # Go writes a time with its zone.
            want = {**want, "seen": want["seen"] + "Z"}
        got = deserializer(client, kind, want)(base64.b64decode(r["Data"]), context(r["Topic"], how, []))
        if got != want:
            sys.exit(f"{r['Topic']}: read {got!r}, want {want!r}")


{"write": write, "read": read}[sys.argv[1]](SchemaRegistryClient({"url": sys.argv[2]}))
