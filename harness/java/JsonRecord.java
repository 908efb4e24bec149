import java.util.ArrayList;
import java.util.Arrays;
import java.util.HexFormat;
import java.util.List;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.clients.producer.RecordMetadata;
import org.apache.kafka.common.header.Header;

/** A record as it appears in JSON: bytes are hex or null, and a header is a name and a value. */
record JsonRecord(
    String topic,
    Integer partition,
    Long offset,
    Long timestamp,
    String key,
    String value,
    List<List<String>> headers) {

  static JsonRecord of(ConsumerRecord<byte[], byte[]> record) {
    List<List<String>> headers = new ArrayList<>();
    for (Header header : record.headers()) {
      headers.add(Arrays.asList(header.key(), hex(header.value())));
    }
    return new JsonRecord(
        record.topic(),
        record.partition(),
        record.offset(),
        record.timestamp(),
        hex(record.key()),
        hex(record.value()),
        headers);
  }

  ProducerRecord<byte[], byte[]> toRecord() {
    var record = new ProducerRecord<>(topic, partition, timestamp, bytes(key), bytes(value));
    headers.forEach(header -> record.headers().add(header.get(0), bytes(header.get(1))));
    return record;
  }

  JsonRecord storedAt(RecordMetadata at) {
    return new JsonRecord(topic, at.partition(), at.offset(), at.timestamp(), key, value, headers);
  }

  private static String hex(byte[] bytes) {
    return bytes == null ? null : HexFormat.of().formatHex(bytes);
  }

  private static byte[] bytes(String hex) {
    return hex == null ? null : HexFormat.of().parseHex(hex);
  }
}
