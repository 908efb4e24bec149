"""Confluent's serializers as a peer: a JSON request on each line of input, and a reply on each line of output."""

import base64
import json
import sys
from collections.abc import Callable
from typing import Any, cast

from confluent_kafka import OFFSET_BEGINNING, Consumer, Producer, TopicPartition
from confluent_kafka import schema_registry as sr
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONDeserializer, JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufDeserializer, ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf import descriptor_pool, json_format, message_factory

Request = dict[str, Any]
Codec = Callable[[Any, SerializationContext], Any]

FIELDS = (MessageField.KEY, MessageField.VALUE)
FRAMINGS = {"Prefix": sr.prefix_schema_id_serializer, "Header": sr.header_schema_id_serializer}
SUBJECTS = {
    "Topic": sr.topic_subject_name_strategy,
    "Record": sr.record_subject_name_strategy,
    "TopicRecord": sr.topic_record_subject_name_strategy,
}
TIMEOUT_SECONDS = 60


def message_class(request: Request) -> Any:
    pool = descriptor_pool.DescriptorPool()
    for text in [*(text for _, _, text in request["references"]), request["schema"]]:
        pool.AddSerializedFile(base64.b64decode(text))
    return message_factory.GetMessageClass(pool.FindMessageTypeByName(request["message"]))


def serializer(url: str, request: Request, *, registers: bool) -> Codec:
    registry = sr.SchemaRegistryClient({"url": url})
    conf = {
        "auto.register.schemas": registers,
        "schema.id.serializer": FRAMINGS["Prefix" if registers else request["framing"]],
        "subject.name.strategy": SUBJECTS[request["subject"]],
    }
    if request["type"] == "PROTOBUF":
        message = message_class(request)
        protobuf = ProtobufSerializer(message, registry, conf)
        return lambda value, context: protobuf(value and json_format.ParseDict(value, message()), context)
    references = []
    for name, subject, text in request["references"]:
        registry.register_schema(subject, sr.Schema(text, request["type"]))
        references.append(sr.SchemaReference(name, subject, registry.get_latest_version(subject).version))
    schema = sr.Schema(request["schema"], request["type"], references)
    if request["type"] == "AVRO":
        return cast(Codec, AvroSerializer(registry, schema, conf=conf))
    return cast(Codec, JSONSerializer(schema, registry, conf=conf))


def deserializer(url: str, request: Request) -> Codec:
    registry = sr.SchemaRegistryClient({"url": url})
    conf = {"subject.name.strategy": SUBJECTS[request["subject"]]}
    if request["type"] == "AVRO":
        return cast(Codec, AvroDeserializer(registry, conf=conf))
    if request["type"] == "JSON":
        return cast(Codec, JSONDeserializer(None, schema_registry_client=registry, conf=conf))
    protobuf: Codec = ProtobufDeserializer(message_class(request), conf, registry)
    return lambda data, context: data and json_format.MessageToDict(protobuf(data, context))


def produce(bootstrap: str, url: str, request: Request) -> None:
    # The fake registry tells a GUID only when a schema is looked up, so one serializer registers and another writes.
    register = serializer(url, request, registers=True)
    for field in FIELDS:
        register(request["records"][0][0], SerializationContext(request["topic"], field))
    encode = serializer(url, request, registers=False)
    producer = Producer({"bootstrap.servers": bootstrap, "enable.idempotence": True})
    for record in request["records"]:
        headers: list[tuple[str, str | bytes | None]] = []
        key, value = (
            encode(item, SerializationContext(request["topic"], field, headers))
            for item, field in zip(record, FIELDS, strict=True)
        )
        producer.produce(request["topic"], key=key, value=value, headers=headers)
    if producer.flush(TIMEOUT_SECONDS) > 0:
        raise TimeoutError("the records were not delivered")


def consume(bootstrap: str, decode: Codec, request: Request) -> list[list[Any]]:
    consumer = Consumer({"bootstrap.servers": bootstrap, "group.id": "unused", "enable.auto.commit": False})
    consumer.assign([TopicPartition(request["topic"], 0, OFFSET_BEGINNING)])
    messages = consumer.consume(request["count"], TIMEOUT_SECONDS)
    consumer.close()
    return [
        [
            decode(data, SerializationContext(request["topic"], field, message.headers()))
            for data, field in zip((message.key(), message.value()), FIELDS, strict=True)
        ]
        for message in messages
    ]


def main(bootstrap: str, url: str) -> None:
    for line in sys.stdin:
        request = json.loads(line)
        reply = None
        if request["op"] == "produce":
            produce(bootstrap, url, request)
        else:
            reply = consume(bootstrap, deserializer(url, request), request)
        print(json.dumps({"ok": reply}), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
