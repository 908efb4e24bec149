import java.time.Duration;
import java.util.ArrayList;
import java.util.Collection;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import org.apache.kafka.clients.consumer.Consumer;
import org.apache.kafka.clients.consumer.ConsumerRebalanceListener;
import org.apache.kafka.common.TopicPartition;

/** A group member. One thread runs its polls and its commands in turn, so nothing is locked. */
final class Member implements ConsumerRebalanceListener {
  /** The assignment now, and what happened since the last observation. */
  record Observation(List<List<Object>> assigned, List<List<Object>> revoked, List<JsonRecord> records) {}

  private final ExecutorService thread = Executors.newSingleThreadExecutor();
  private final Consumer<byte[], byte[]> consumer;
  private final Set<TopicPartition> assigned = new HashSet<>();
  private final List<TopicPartition> revoked = new ArrayList<>();
  private final List<JsonRecord> records = new ArrayList<>();
  private RuntimeException failure;
  private boolean left;

  private Member(Consumer<byte[], byte[]> consumer) {
    this.consumer = consumer;
  }

  static Member join(Consumer<byte[], byte[]> consumer, List<String> topics) {
    Member member = new Member(consumer);
    consumer.subscribe(topics, member);
    member.thread.execute(member::poll);
    return member;
  }

  Observation observe() throws InterruptedException, ExecutionException {
    return thread.submit(this::takeObservation).get();
  }

  Object commit() throws InterruptedException, ExecutionException {
    return thread.submit(() -> consumer.commitSync()).get();
  }

  Object leave() throws InterruptedException, ExecutionException {
    return thread.submit(this::close).get();
  }

  private void poll() {
    if (left) {
      return;
    }
    try {
      consumer.poll(Duration.ofMillis(50)).forEach(record -> records.add(JsonRecord.of(record)));
      thread.execute(this::poll);
    } catch (RuntimeException e) {
      failure = e;
    }
  }

  private Observation takeObservation() {
    if (failure != null) {
      throw failure;
    }
    var observation = new Observation(pairs(assigned), pairs(revoked), List.copyOf(records));
    revoked.clear();
    records.clear();
    return observation;
  }

  /** Closing revokes every partition, which commits. */
  private void close() {
    left = true;
    consumer.close();
  }

  @Override
  public void onPartitionsAssigned(Collection<TopicPartition> partitions) {
    assigned.addAll(partitions);
  }

  @Override
  public void onPartitionsRevoked(Collection<TopicPartition> partitions) {
    consumer.commitSync();
    onPartitionsLost(partitions);
  }

  @Override
  public void onPartitionsLost(Collection<TopicPartition> partitions) {
    assigned.removeAll(partitions);
    revoked.addAll(partitions);
  }

  private static List<List<Object>> pairs(Collection<TopicPartition> partitions) {
    return partitions.stream().map(it -> List.<Object>of(it.topic(), it.partition())).toList();
  }
}
