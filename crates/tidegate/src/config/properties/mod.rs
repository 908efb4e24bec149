//! Settings from the properties of librdkafka and the Java client.
