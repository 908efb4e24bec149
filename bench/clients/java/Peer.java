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
import org.apache.kafka.clients.consumer.CloseOptions;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.consumer.KafkaShareConsumer;
import org.apache.kafka.clients.consumer.OffsetAndMetadata;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.apache.kafka.common.serialization.ByteArraySerializer;
import org.apache.kafka.common.serialization.ByteBufferDeserializer;
import org.apache.kafka.common.serialization.Deserializer;

/**
 * Apache Kafka's Java client as a peer in the benchmark. After the job in its arguments it takes one from each line of
 * input, so that its code stays compiled.
 */
public final class Peer {
    private static final int KEY_SIZE = 10;
    private static final long JOBS_OF_A_MEMBER = 40;
    private static final long JOB_MILLIS = 50;
    private static final long TRANSACTION_NANOS = 100_000_000;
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
    private final List<Runnable> closers = new ArrayList<>();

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
        Thread.setDefaultUncaughtExceptionHandler((thread, failure) -> {
            failure.printStackTrace();
            Runtime.getRuntime().halt(1);
        });
        for (String job = arguments[arguments.length - 1]; job != null; job = tellRunner("closed")) {
            new Peer(JSON.readTree(job)).run();
        }
        Runtime.getRuntime().halt(0);
    }

    private static String tellRunner(String line) throws IOException {
        System.out.println(line);
        return RUNNER.readLine();
    }

    private void run() throws IOException, InterruptedException {
        var report = switch (work) {
            case "produce", "paced" -> job.hasNonNull("batch_records") ? fillBatches() : produce();
            case "consume", "group" -> consume();
            case "pipeline" -> pipeline();
            case "transactions" -> transactions();
            case "share" -> share();
            case "share_jobs" -> shareJobs();
            case "end_to_end" -> endToEnd();
            default -> throw new IllegalArgumentException(work + " is not written for this client");
        };
        tellRunner(JSON.writeValueAsString(report));
        closers.forEach(Runnable::run);
    }

    private void start() throws IOException {
        tellRunner("ready");
    }

    private Map<String, Number> produce() throws IOException, InterruptedException {
        var corpus = corpus();
        var producer = producer(5, work.equals("paced") ? 16 << 10 : 256 << 10);
        send(producer, corpus, 0, warmUp);
        producer.flush();
        start();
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

    /** Sends each partition one batch of the job's size in each request. Java compresses even a batch that grows by it. */
    private Map<String, Number> fillBatches() throws IOException {
        var corpus = corpus();
        var producer = producer(1000, 16 << 10);
        int partitions = job.get("partitions").asInt();
        int inRequest = partitions * job.get("batch_records").asInt();
        start();
        for (int i = 0; i < records; i++) {
            var entry = corpus.get(i % corpus.size());
            producer.send(new ProducerRecord<>(topic, i % partitions, entry.key(), entry.value()));
            if ((i + 1) % inRequest == 0) {
                producer.flush();
            }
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
        start();
        return read(consumer(), records);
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

    /** Waits for its output and commits its input once a second. */
    private Map<String, Number> pipeline() throws IOException {
        start();
        String output = job.get("output").asText();
        var producer = producer(5, 256 << 10);
        var consumer = consumer(new ByteArrayDeserializer());
        long received = 0;
        long bytes = 0;
        while (received < records) {
            for (long since = System.nanoTime(); received < records && System.nanoTime() - since < 1e9; ) {
                for (var message : consumer.poll(POLL)) {
                    received++;
                    bytes += message.value().length;
                    producer.send(new ProducerRecord<>(output, message.partition(), message.key(), message.value()));
                }
            }
            producer.flush();
            consumer.commitSync();
        }
        return Map.of("records", received, "bytes", bytes);
    }

    private Map<String, Number> transactions() throws IOException {
        start();
        String output = job.get("output").asText();
        var producer = producer(5, 256 << 10);
        producer.initTransactions();
        var consumer = consumer(new ByteArrayDeserializer());
        long received = 0;
        long bytes = 0;
        while (received < records) {
            producer.beginTransaction();
            var offsets = new HashMap<TopicPartition, OffsetAndMetadata>();
            long since = System.nanoTime();
            while (received < records && System.nanoTime() - since < TRANSACTION_NANOS) {
                var messages = consumer.poll(POLL);
                for (var message : messages) {
                    received++;
                    bytes += message.value().length;
                    producer.send(new ProducerRecord<>(output, message.partition(), message.key(), message.value()));
                }
                offsets.putAll(messages.nextOffsets());
            }
            producer.sendOffsetsToTransaction(offsets, consumer.groupMetadata());
            producer.commitTransaction();
        }
        return Map.of("records", received, "bytes", bytes);
    }

    /** Leaves the accepting to the next poll. */
    private Map<String, Number> share() throws IOException {
        start();
        var consumer = shareConsumer("implicit");
        closers.add(consumer::close);
        long received = 0;
        long bytes = 0;
        while (received < records) {
            for (var message : consumer.poll(POLL)) {
                received++;
                bytes += message.value().remaining();
            }
        }
        consumer.commitSync();
        return Map.of("records", received, "bytes", bytes);
    }

    /** Closing releases what a member has not got round to. */
    private Map<String, Number> shareJobs() throws IOException, InterruptedException {
        start();
        long done = 0;
        long earlier = 0;
        for (int member = 1; member <= job.get("senders").asInt(); member++) {
            try (var consumer = shareConsumer("explicit")) {
                while (done < member * JOBS_OF_A_MEMBER) {
                    var messages = consumer.poll(POLL).iterator();
                    for (; done < member * JOBS_OF_A_MEMBER && messages.hasNext(); done++) {
                        var message = messages.next();
                        Thread.sleep(JOB_MILLIS);
                        earlier += message.deliveryCount().orElseThrow() - 1;
                        consumer.acknowledge(message);
                    }
                }
                consumer.commitSync();
            }
        }
        return Map.of("records", done, "earlier_deliveries", earlier);
    }

    private KafkaShareConsumer<ByteBuffer, ByteBuffer> shareConsumer(String acknowledgementMode) {
        var properties = properties(Map.of(
                "group.id", job.get("group").asText(),
                "share.acknowledgement.mode", acknowledgementMode,
                "share.acquire.mode", "record_limit",
                "max.poll.records", job.get("share_limit").asInt(),
                "receive.buffer.bytes", -1));
        var bytes = new ByteBufferDeserializer();
        var consumer = new KafkaShareConsumer<>(properties, bytes, bytes);
        consumer.subscribe(List.of(topic));
        return consumer;
    }

    private Map<String, Number> endToEnd() throws IOException {
        var corpus = corpus();
        var producer = producer(0, 16 << 10);
        var consumer = consumer();
        relay(producer, consumer, corpus, warmUp);
        start();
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
        var properties = properties(Map.of(
                "enable.idempotence", true,
                "compression.type", job.get("codec").asText(),
                "linger.ms", lingerMs,
                "batch.size", batchBytes,
                "max.request.size", 8 << 20,
                "send.buffer.bytes", -1));
        if (work.equals("transactions")) {
            properties.put("transactional.id", job.get("group").asText());
        }
        var producer = new KafkaProducer<>(properties, new ByteArraySerializer(), new ByteArraySerializer());
        closers.add(() -> producer.close(Duration.ZERO));
        return producer;
    }

    /** Its records share the fetched buffer. */
    private KafkaConsumer<ByteBuffer, ByteBuffer> consumer() {
        return consumer(new ByteBufferDeserializer());
    }

    private <T> KafkaConsumer<T, T> consumer(Deserializer<T> deserializer) {
        var properties = properties(Map.of(
                "auto.offset.reset", "earliest",
                "enable.auto.commit", work.equals("group"),
                "isolation.level", "read_committed",
                "max.poll.records", 10_000,
                "receive.buffer.bytes", -1));
        boolean inGroup = List.of("group", "pipeline", "transactions").contains(work);
        if (inGroup) {
            properties.put("group.id", job.get("group").asText());
        }
        var consumer = new KafkaConsumer<>(properties, deserializer, deserializer);
        closers.add(() -> consumer.close(CloseOptions.timeout(Duration.ZERO)));
        if (inGroup) {
            consumer.subscribe(List.of(topic));
        } else {
            var partitions = IntStream.range(0, job.get("partitions").asInt());
            consumer.assign(partitions.mapToObj(partition -> new TopicPartition(topic, partition)).toList());
        }
        return consumer;
    }

    private Map<String, Object> properties(Map<String, Object> own) {
        var properties = new HashMap<>(own);
        properties.put("bootstrap.servers", job.get("bootstrap").asText());
        if (job.hasNonNull("trust")) {
            properties.put("security.protocol", "SSL");
            properties.put("ssl.truststore.type", "PEM");
            properties.put("ssl.truststore.location", job.get("trust").asText());
        }
        return properties;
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
