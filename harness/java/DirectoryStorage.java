import java.io.IOException;
import java.io.InputStream;
import java.io.InterruptedIOException;
import java.nio.ByteBuffer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.TimeUnit;
import org.apache.kafka.server.log.remote.storage.LogSegmentData;
import org.apache.kafka.server.log.remote.storage.RemoteLogSegmentMetadata;
import org.apache.kafka.server.log.remote.storage.RemoteLogSegmentMetadata.CustomMetadata;
import org.apache.kafka.server.log.remote.storage.RemoteResourceNotFoundException;
import org.apache.kafka.server.log.remote.storage.RemoteStorageException;
import org.apache.kafka.server.log.remote.storage.RemoteStorageManager;

/**
 * Tiered storage in a directory. If there is a file {@code TOPIC.speed}, each read of that topic has
 * the latency and the bandwidth in it: milliseconds, a space, and bytes a second.
 */
public final class DirectoryStorage implements RemoteStorageManager {
  private static final String LOG = "LOG";

  private Path directory;

  @Override
  public void configure(Map<String, ?> settings) {
    directory = Path.of(settings.get("directory").toString());
  }

  @Override
  public Optional<CustomMetadata> copyLogSegmentData(
      RemoteLogSegmentMetadata segment, LogSegmentData data) throws RemoteStorageException {
    try {
      Files.createDirectories(directory);
      Files.copy(data.logSegment(), file(segment, LOG));
      Files.copy(data.offsetIndex(), file(segment, IndexType.OFFSET));
      Files.copy(data.timeIndex(), file(segment, IndexType.TIMESTAMP));
      Files.copy(data.producerSnapshotIndex(), file(segment, IndexType.PRODUCER_SNAPSHOT));
      if (data.transactionIndex().isPresent()) {
        Files.copy(data.transactionIndex().get(), file(segment, IndexType.TRANSACTION));
      }
      ByteBuffer epochs = data.leaderEpochIndex().duplicate();
      byte[] bytes = new byte[epochs.remaining()];
      epochs.get(bytes);
      Files.write(file(segment, IndexType.LEADER_EPOCH), bytes);
      return Optional.empty();
    } catch (IOException e) {
      throw new RemoteStorageException(e);
    }
  }

  @Override
  public InputStream fetchLogSegment(RemoteLogSegmentMetadata segment, int first)
      throws RemoteStorageException {
    return open(segment, LOG, first, Long.MAX_VALUE);
  }

  @Override
  public InputStream fetchLogSegment(RemoteLogSegmentMetadata segment, int first, int last)
      throws RemoteStorageException {
    return open(segment, LOG, first, last - first + 1L);
  }

  @Override
  public InputStream fetchIndex(RemoteLogSegmentMetadata segment, IndexType type)
      throws RemoteStorageException {
    if (Files.exists(file(segment, type))) {
      return open(segment, type, 0, Long.MAX_VALUE);
    }
    throw new RemoteResourceNotFoundException("the segment has no index " + type);
  }

  @Override
  public void deleteLogSegmentData(RemoteLogSegmentMetadata segment) throws RemoteStorageException {
    try {
      Files.deleteIfExists(file(segment, LOG));
      for (IndexType type : IndexType.values()) {
        Files.deleteIfExists(file(segment, type));
      }
    } catch (IOException e) {
      throw new RemoteStorageException(e);
    }
  }

  @Override
  public void close() {}

  private Path file(RemoteLogSegmentMetadata segment, Object part) {
    return directory.resolve(segment.remoteLogSegmentId().id() + "." + part);
  }

  private InputStream open(RemoteLogSegmentMetadata segment, Object part, long from, long length)
      throws RemoteStorageException {
    try {
      Path file = directory.resolve(segment.topicIdPartition().topic() + ".speed");
      String[] speed = Files.exists(file) ? Files.readString(file).split(" ") : null;
      long latency = speed == null ? 0 : TimeUnit.MILLISECONDS.toNanos(Long.parseLong(speed[0]));
      double nanosPerByte = speed == null ? 0 : 1e9 / Double.parseDouble(speed[1]);
      InputStream stream = Files.newInputStream(file(segment, part));
      stream.skipNBytes(from);
      return new SlowStream(stream, length, latency, nanosPerByte);
    } catch (IOException e) {
      throw new RemoteStorageException(e);
    }
  }

  /** Gives no byte sooner than a download would have. */
  private static final class SlowStream extends InputStream {
    private final InputStream stream;
    private final long length;
    private final long firstByteAt;
    private final double nanosPerByte;
    private long position;

    SlowStream(InputStream stream, long length, long latency, double nanosPerByte) {
      this.stream = stream;
      this.length = length;
      this.firstByteAt = System.nanoTime() + latency;
      this.nanosPerByte = nanosPerByte;
    }

    @Override
    public int read() throws IOException {
      byte[] one = new byte[1];
      return read(one, 0, 1) < 0 ? -1 : Byte.toUnsignedInt(one[0]);
    }

    @Override
    public int read(byte[] buffer, int offset, int most) throws IOException {
      if (position == length) {
        return -1;
      }
      int count = stream.read(buffer, offset, (int) Math.min(most, length - position));
      position += Math.max(count, 0);
      try {
        // A sleep of no time does not look for an interrupt.
        if (Thread.interrupted()) {
          throw new InterruptedException();
        }
        long due = firstByteAt + (long) (position * nanosPerByte);
        TimeUnit.NANOSECONDS.sleep(due - System.nanoTime());
      } catch (InterruptedException e) {
        throw new InterruptedIOException("the broker gave up the read");
      }
      return count;
    }

    @Override
    public void close() throws IOException {
      stream.close();
    }
  }
}
