import java.time.Duration;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import org.apache.kafka.clients.consumer.AcknowledgeType;
import org.apache.kafka.clients.consumer.KafkaShareConsumer;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;

/** A member of a share group that takes some records, one at a time, and leaves. */
final class ShareTaker {
  private ShareTaker() {}

  /**
   * Takes --bootstrap-server and its value, a group, a topic, and then the answer to each record:
   * ACCEPT, RELEASE, REJECT or RENEW. Prints each record's offset and delivery count.
   */
  public static void main(String[] args) {
    Map<String, Object> config =
        Map.of(
            "bootstrap.servers", args[1],
            "group.id", args[2],
            "share.acknowledgement.mode", "explicit",
            "share.acquire.mode", "record_limit",
            "max.poll.records", 1);
    var answers = Arrays.stream(args).skip(4).map(AcknowledgeType::valueOf).iterator();
    var bytes = new ByteArrayDeserializer();
    try (var consumer = new KafkaShareConsumer<>(config, bytes, bytes)) {
      consumer.subscribe(List.of(args[3]));
      while (answers.hasNext()) {
        for (var record : consumer.poll(Duration.ofSeconds(1))) {
          System.out.println(record.offset() + " " + record.deliveryCount().orElseThrow());
          consumer.acknowledge(record, answers.next());
          for (var failure : consumer.commitSync().values()) {
            if (failure.isPresent()) {
              throw failure.get();
            }
          }
        }
      }
    }
  }
}
