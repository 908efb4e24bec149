import java.io.IOException;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Executors;

/** Runs a node and a peer briefly in the current directory, so that their classes are archived. */
final class WarmUp {
  private static final String PROPERTIES =
      """
      process.roles=broker,controller
      node.id=1
      log.dirs=data
      listeners=PLAINTEXT://%1$s,CONTROLLER://%2$s
      controller.listener.names=CONTROLLER
      controller.quorum.voters=1@%2$s
      log.cleaner.dedupe.buffer.size=8388608
      """;

  private WarmUp() {}

  public static void main(String[] args) {
    try {
      exercise(startNode());
      System.exit(0);
    } catch (Exception | LinkageError e) {
      e.printStackTrace();
      System.exit(1);
    }
  }

  private static String startNode() throws IOException {
    String broker = freeAddress();
    Files.writeString(Path.of("node.properties"), PROPERTIES.formatted(broker, freeAddress()));
    String line = "node.properties format -t warmupwarmupwarmupwarA";
    Executors.newSingleThreadExecutor()
        .submit(
            () -> {
              Node.main(line.split(" "));
              return null;
            });
    return broker;
  }

  private static void exercise(String bootstrap) throws Exception {
    var config = Map.of("bootstrap.servers", bootstrap);
    var records = List.of(new JsonRecord("topic", null, null, null, null, null, List.of()));
    var request = Map.of("config", config, "topic", "topic", "records", records);
    var peer = new Peer();
    for (String op : List.of("produce", "consume")) {
      JsonLines.JSON.writeValueAsBytes(peer.handle(op, JsonLines.JSON.valueToTree(request)));
    }
  }

  private static String freeAddress() throws IOException {
    try (var socket = new ServerSocket(0, 1, InetAddress.getByName("127.0.0.1"))) {
      return "127.0.0.1:" + socket.getLocalPort();
    }
  }
}
