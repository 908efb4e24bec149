import com.fasterxml.jackson.databind.JsonNode;
import java.io.IOException;
import java.time.Duration;
import java.time.Instant;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.concurrent.Future;
import java.util.concurrent.TimeoutException;
import org.apache.kafka.clients.consumer.Consumer;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.Producer;
import org.apache.kafka.clients.producer.RecordMetadata;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.apache.kafka.common.serialization.ByteArraySerializer;

/** Produces, consumes and joins groups with the Java client, as told on standard input. */
final class Peer {
  private static final Duration CONSUME_TIMEOUT = Duration.ofSeconds(60);

  /** Producers whose transaction is open, by transactional id. */
  private final Map<String, Producer<byte[], byte[]>> open = new HashMap<>();

  /** Producers between transactions, by transactional id. */
  private final Map<String, Producer<byte[], byte[]>> idle = new HashMap<>();

  private Member member;

  public static void main(String[] args) throws IOException {
    JsonLines.serve(new Peer()::handle);
  }

  Object handle(String op, JsonNode request) throws Exception {
    return switch (op) {
      case "produce" -> request.hasNonNull("transaction") ? transact(request) : produce(request);
      case "consume" -> consume(request);
      case "join" -> join(request);
      case "observe" -> member().observe();
      case "commit" -> member().commit();
      case "leave" -> member().leave();
      default -> throw new IllegalArgumentException("unknown op " + op);
    };
  }

  private static List<JsonRecord> produce(JsonNode request) throws Exception {
    try (var producer = producer(request)) {
      return send(producer, request);
    }
  }

  private List<JsonRecord> transact(JsonNode request) throws Exception {
    String id = request.get("config").get("transactional.id").asText();
    var producer = open.containsKey(id) ? open.remove(id) : begin(id, request);
    List<JsonRecord> stored = send(producer, request);
    String end = request.get("transaction").asText();
    switch (end) {
      case "commit" -> producer.commitTransaction();
      case "abort" -> producer.abortTransaction();
      case "open" -> {}
      default -> throw new IllegalArgumentException("unknown end of a transaction " + end);
    }
    (end.equals("open") ? open : idle).put(id, producer);
    return stored;
  }

  private Producer<byte[], byte[]> begin(String id, JsonNode request) {
    var producer = idle.remove(id);
    if (producer == null) {
      producer = producer(request);
      producer.initTransactions();
    }
    producer.beginTransaction();
    return producer;
  }

  private static List<JsonRecord> send(Producer<byte[], byte[]> producer, JsonNode request)
      throws Exception {
    JsonRecord[] records = JsonLines.JSON.treeToValue(request.get("records"), JsonRecord[].class);
    List<Future<RecordMetadata>> receipts = new ArrayList<>();
    for (JsonRecord record : records) {
      receipts.add(producer.send(record.toRecord()));
    }
    producer.flush();
    List<JsonRecord> stored = new ArrayList<>();
    for (int index = 0; index < records.length; index++) {
      stored.add(records[index].storedAt(receipts.get(index).get()));
    }
    return stored;
  }

  private static List<JsonRecord> consume(JsonNode request) throws TimeoutException {
    String topic = request.get("topic").asText();
    try (var consumer = consumer(request)) {
      var partitions =
          consumer.partitionsFor(topic).stream()
              .map(info -> new TopicPartition(topic, info.partition()))
              .toList();
      if (partitions.isEmpty()) {
        throw new IllegalArgumentException("there is no topic " + topic);
      }
      consumer.assign(partitions);
      consumer.seekToBeginning(partitions);
      var ends = consumer.endOffsets(partitions);
      Instant deadline = Instant.now().plus(CONSUME_TIMEOUT);
      List<JsonRecord> records = new ArrayList<>();
      while (partitions.stream().anyMatch(it -> consumer.position(it) < ends.get(it))) {
        if (Instant.now().isAfter(deadline)) {
          throw new TimeoutException("did not reach " + ends + " in " + CONSUME_TIMEOUT);
        }
        consumer.poll(Duration.ofMillis(50)).forEach(record -> records.add(JsonRecord.of(record)));
      }
      return records;
    }
  }

  private Void join(JsonNode request) throws IOException {
    var topics = List.of(JsonLines.JSON.treeToValue(request.get("topics"), String[].class));
    member = Member.join(consumer(request), topics);
    return null;
  }

  private Member member() {
    return Objects.requireNonNull(member, "this peer has not joined a group");
  }

  private static Producer<byte[], byte[]> producer(JsonNode request) {
    var config = JsonLines.config(request, Map.of("linger.ms", "50"));
    var bytes = new ByteArraySerializer();
    return new KafkaProducer<>(Map.<String, Object>copyOf(config), bytes, bytes);
  }

  private static Consumer<byte[], byte[]> consumer(JsonNode request) {
    var defaults =
        Map.of(
            "auto.offset.reset", "earliest",
            "enable.auto.commit", "false",
            "allow.auto.create.topics", "false",
            "fetch.max.wait.ms", "100");
    var config = JsonLines.config(request, defaults);
    var bytes = new ByteArrayDeserializer();
    return new KafkaConsumer<>(Map.<String, Object>copyOf(config), bytes, bytes);
  }
}
