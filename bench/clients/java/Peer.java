import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.locks.LockSupport;
import java.util.stream.IntStream;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.ByteArraySerializer;
import org.apache.kafka.common.serialization.ByteBufferDeserializer;

/** Apache Kafka's Java client as a peer in the benchmark. Every job runs once unmeasured, for the compiler. */
public final class Peer {
    private static final int KEY_SIZE = 10;
    private static final Duration POLL = Duration.ofSeconds(1);
    private static final ObjectMapper JSON = new ObjectMapper();
    private static final BufferedReader RUNNER =
            new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));

    private final JsonNode job;
    private final String work;
    private final String topic;
    private final long records;
    private final long warmUp;
    private final long rate;

    private record Entry(byte[] key, byte[] value) {}

    private Peer(JsonNode job) {
        this.job = job;
        work = job.get("work").asText();
        topic = job.get("topic").asText();
        records = job.get("records").asLong();
        warmUp = job.get("warm_up").asLong();
        rate = job.get("rate").asLong();
    }

    public static void main(String[] arguments) throws IOException, InterruptedException {
        var peer = new Peer(JSON.readTree(arguments[arguments.length - 1]));
        Map<String, Number> report = switch (peer.work) {
            case "produce", "paced" -> peer.produce();
            case "consume", "group" -> peer.consume();
            case "end_to_end" -> peer.endToEnd();
            default -> throw new IllegalArgumentException(peer.work + " is not written for this client");
        };
        tellRunner(JSON.writeValueAsString(report));
        Runtime.getRuntime().halt(0);
    }

    private static void tellRunner(String line) throws IOException {
        System.out.println(line);
        RUNNER.readLine();
    }

    private Map<String, Number> produce() throws IOException, InterruptedException {
        var corpus = corpus();
        var producer = producer(5, work.equals("paced") ? 16 << 10 : 256 << 10);
        send(producer, corpus, 0, warmUp);
        producer.flush();
        tellRunner("ready");
        int count = job.get("senders").asInt();
        var senders = IntStream.range(0, count)
                .mapToObj(i -> new Thread(() -> send(producer, corpus, corpus.size() * i / count, records / count)))
                .toList();
        senders.forEach(Thread::start);
        for (var sender : senders) {
            sender.join();
        }
        producer.flush();
        return Map.of("records", records);
    }

    private void send(KafkaProducer<byte[], byte[]> producer, List<Entry> corpus, int first, long count) {
        long started = System.nanoTime();
        for (long i = first; i < first + count; i++) {
            awaitTurn(started, i - first);
            var entry = corpus.get((int) (i % corpus.size()));
            producer.send(new ProducerRecord<>(topic, entry.key(), entry.value()));
        }
    }

    private Map<String, Number> consume() throws IOException {
        try (var rehearsal = consumer("-rehearsal")) {
            read(rehearsal, warmUp);
        }
        tellRunner("ready");
        return read(consumer(""), records);
    }

    private Map<String, Number> read(KafkaConsumer<ByteBuffer, ByteBuffer> consumer, long count) {
        long received = 0;
        long bytes = 0;
        while (received < count) {
            for (var message : consumer.poll(POLL)) {
                received++;
                bytes += message.value().remaining();
            }
        }
        if (work.equals("group")) {
            consumer.commitSync();
        }
        return Map.of("records", received, "bytes", bytes);
    }

    private Map<String, Number> endToEnd() throws IOException {
        var corpus = corpus();
        var producer = producer(0, 16 << 10);
        var consumer = consumer("");
        relay(producer, consumer, corpus, warmUp);
        tellRunner("ready");
        long[] delays = relay(producer, consumer, corpus, records);
        long[] settled = Arrays.stream(delays).skip(delays.length / 4).sorted().toArray();
        double median = settled[settled.length / 2] / 1e3;
        return Map.of("records", delays.length, "p50_us", median, "p99_us", settled[settled.length * 99 / 100] / 1e3);
    }

    /** Sends at the job's rate, and returns each record's delay in nanoseconds. */
    private long[] relay(
            KafkaProducer<byte[], byte[]> producer,
            KafkaConsumer<ByteBuffer, ByteBuffer> consumer,
            List<Entry> corpus,
            long count) {
        new Thread(() -> {
            long started = System.nanoTime();
            for (int sent = 0; sent < count; sent++) {
                awaitTurn(started, sent);
                var entry = corpus.get(sent % corpus.size());
                var stamped = ByteBuffer.wrap(entry.value().clone()).putLong(System.nanoTime());
                producer.send(new ProducerRecord<>(topic, entry.key(), stamped.array()));
            }
        }).start();
        long[] delays = new long[(int) count];
        for (int received = 0; received < count; ) {
            for (var message : consumer.poll(POLL)) {
                delays[received++] = System.nanoTime() - message.value().getLong();
            }
        }
        return delays;
    }

    /** Sleeps until a record falls due. A rate of zero has no limit. */
    private void awaitTurn(long started, long index) {
        while (rate > 0 && System.nanoTime() - started < index * 1_000_000_000 / rate) {
            LockSupport.parkNanos(1_000_000);
        }
    }

    private KafkaProducer<byte[], byte[]> producer(int lingerMs, int batchBytes) {
        Map<String, Object> properties = Map.of(
                "bootstrap.servers", job.get("bootstrap").asText(),
                "enable.idempotence", true,
                "compression.type", job.get("codec").asText(),
                "linger.ms", lingerMs,
                "batch.size", batchBytes,
                "max.request.size", 8 << 20,
                "send.buffer.bytes", -1);
        return new KafkaProducer<>(properties, new ByteArraySerializer(), new ByteArraySerializer());
    }

    private KafkaConsumer<ByteBuffer, ByteBuffer> consumer(String groupSuffix) {
        var properties = new HashMap<String, Object>(Map.of(
                "bootstrap.servers", job.get("bootstrap").asText(),
                "auto.offset.reset", "earliest",
                "isolation.level", "read_committed",
                "max.poll.records", 10_000,
                "receive.buffer.bytes", -1));
        if (work.equals("group")) {
            properties.put("group.id", job.get("group").asText() + groupSuffix);
        }
        var consumer = new KafkaConsumer<>(properties, new ByteBufferDeserializer(), new ByteBufferDeserializer());
        if (work.equals("group")) {
            consumer.subscribe(List.of(topic));
        } else {
            var partitions = IntStream.range(0, job.get("partitions").asInt());
            consumer.assign(partitions.mapToObj(partition -> new TopicPartition(topic, partition)).toList());
        }
        return consumer;
    }

    private List<Entry> corpus() throws IOException {
        byte[] bytes = Files.readAllBytes(Path.of(job.get("corpus").asText()));
        int stride = KEY_SIZE + job.get("value_size").asInt();
        var corpus = new ArrayList<Entry>();
        for (int at = 0; at < bytes.length; at += stride) {
            byte[] key = Arrays.copyOfRange(bytes, at, at + KEY_SIZE);
            corpus.add(new Entry(key, Arrays.copyOfRange(bytes, at + KEY_SIZE, at + stride)));
        }
        return corpus;
    }
}
