//! The codecs and the registry's client, against the testkit, scripted servers, and Confluent's serializers.

mod avro;
mod bad_input;
mod confluent;
mod json;
mod logins;
mod outages;
mod protobuf;
mod subjects;
mod support;
