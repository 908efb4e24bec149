import java.io.IOException;
import java.io.OutputStream;
import java.util.Arrays;
import kafka.Kafka;
import kafka.tools.StorageTool;

/** Formats a node's storage and runs the node, in one JVM because starting one takes seconds. */
final class Node {
  private Node() {}

  /** Takes the properties file, then the storage tool's arguments if there is any formatting. */
  public static void main(String[] args) throws Exception {
    if (Boolean.getBoolean("endsWithParent")) {
      Thread watcher = new Thread(Node::haltWhenInputEnds, "parent-watcher");
      watcher.setDaemon(true);
      watcher.start();
    }
    if (Boolean.getBoolean("zookeeper")) {
      // The release that this is compiled against has no ZooKeeper.
      Class<?> server = Class.forName("org.apache.zookeeper.server.ZooKeeperServerMain");
      server.getMethod("main", String[].class).invoke(null, (Object) new String[] {args[0]});
      return;
    }
    if (args.length > 1 && format(Arrays.copyOfRange(args, 1, args.length)) != 0) {
      System.exit(1);
    }
    Kafka.main(new String[] {args[0]});
  }

  /** The parent holds our standard input, so it ends however the parent does. */
  private static void haltWhenInputEnds() {
    try {
      System.in.transferTo(OutputStream.nullOutputStream());
    } catch (IOException e) {
      e.printStackTrace();
    }
    Runtime.getRuntime().halt(1);
  }

  private static int format(String[] args) throws IOException, InterruptedException {
    try {
      return StorageTool.execute(args, System.out);
    } catch (NoSuchMethodError beforeKafka39) {
      // The only entry point exits the JVM, so it needs one of its own.
      String classPath = System.getProperty("java.class.path");
      ProcessBuilder tool = new ProcessBuilder("java", "-cp", classPath, "kafka.tools.StorageTool");
      tool.command().addAll(Arrays.asList(args));
      return tool.inheritIO().start().waitFor();
    }
  }
}
