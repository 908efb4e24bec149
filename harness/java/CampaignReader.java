import java.io.IOException;
import java.io.OutputStream;
import java.nio.ByteBuffer;
import java.time.Duration;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.kafka.clients.consumer.Consumer;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.ConsumerRecords;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.errors.WakeupException;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;

/**
 * Reads the fault campaign's topics. For each run of records whose offsets and ids both count up by
 * one, it prints the topic, the partition, the first offset, the first id and the count.
 */
final class CampaignReader {
  private static final Duration POLL = Duration.ofMillis(500);

  private CampaignReader() {}

  /**
   * Takes topics, separated by commas, and then properties as name=value. With a group.id it is a
   * member until its standard input closes. Without one it reads the topics whole.
   */
  public static void main(String[] args) {
    List<String> topics = List.of(args[0].split(","));
    Map<String, Object> config = new HashMap<>();
    Arrays.stream(args).skip(1).map(it -> it.split("=", 2)).forEach(it -> config.put(it[0], it[1]));
    var bytes = new ByteArrayDeserializer();
    try (var consumer = new KafkaConsumer<>(config, bytes, bytes)) {
      Thread watcher = new Thread(() -> wakeWhenInputCloses(consumer), "parent-watcher");
      watcher.setDaemon(true);
      watcher.start();
      if (config.containsKey("group.id")) {
        takePart(consumer, topics);
      } else {
        readWhole(consumer, topics);
      }
    }
  }

  private static void wakeWhenInputCloses(Consumer<byte[], byte[]> consumer) {
    try {
      System.in.transferTo(OutputStream.nullOutputStream());
    } catch (IOException e) {
      e.printStackTrace();
    }
    consumer.wakeup();
  }

  /** An automatic commit covers only what earlier polls returned, and that has been printed. */
  private static void takePart(Consumer<byte[], byte[]> consumer, List<String> topics) {
    consumer.subscribe(topics);
    try {
      while (true) {
        print(consumer.poll(POLL));
      }
    } catch (WakeupException stopped) {
      // Closing commits and leaves.
    }
  }

  private static void readWhole(Consumer<byte[], byte[]> consumer, List<String> topics) {
    var partitions =
        topics.stream()
            .flatMap(topic -> consumer.partitionsFor(topic).stream())
            .map(info -> new TopicPartition(info.topic(), info.partition()))
            .toList();
    consumer.assign(partitions);
    consumer.seekToBeginning(partitions);
    var ends = consumer.endOffsets(partitions);
    while (partitions.stream().anyMatch(it -> consumer.position(it) < ends.get(it))) {
      print(consumer.poll(POLL));
    }
  }

  private static void print(ConsumerRecords<byte[], byte[]> polled) {
    StringBuilder lines = new StringBuilder();
    for (TopicPartition partition : polled.partitions()) {
      // Fillers have empty values, and no ids.
      var records = polled.records(partition).stream().filter(it -> !isEmpty(it)).toList();
      for (int start = 0, end = 1; start < records.size(); start = end++) {
        while (end < records.size() && follows(records.get(end - 1), records.get(end))) {
          end++;
        }
        var first = records.get(start);
        lines.append(first.topic() + " " + first.partition() + " " + first.offset() + " ");
        lines.append(Long.toUnsignedString(id(first)) + " " + (end - start) + "\n");
      }
    }
    System.out.print(lines);
    System.out.flush();
  }

  private static boolean isEmpty(ConsumerRecord<byte[], byte[]> record) {
    return record.serializedValueSize() == 0;
  }

  private static boolean follows(
      ConsumerRecord<byte[], byte[]> last, ConsumerRecord<byte[], byte[]> next) {
    return next.offset() == last.offset() + 1 && id(next) == id(last) + 1;
  }

  /** A value that is no id counts as id 0, which nobody sends. */
  private static long id(ConsumerRecord<byte[], byte[]> record) {
    boolean isId = record.serializedValueSize() == Long.BYTES;
    return isId ? ByteBuffer.wrap(record.value()).getLong() : 0;
  }
}
