import java.io.File;
import java.io.IOException;
import java.io.OutputStream;
import java.util.Arrays;
import java.util.stream.Stream;
import kafka.Kafka;
import kafka.tools.StorageTool;

/** Formats the storage of nodes and runs them, in one JVM because starting one takes seconds. */
final class Node {
  private Node() {}

  /**
   * Takes the nodes' properties files, joined as in a class path, then the storage tool's arguments
   * if there is any formatting.
   */
  public static void main(String[] args) throws Exception {
    String directory = System.getProperty("deleteWhenParentEnds");
    if (directory != null) {
      Thread watcher = new Thread(() -> endWithParent(directory), "parent-watcher");
      watcher.setDaemon(true);
      watcher.start();
    }
    if (Boolean.getBoolean("zookeeper")) {
      // The release that this is compiled against has no ZooKeeper.
      Class<?> server = Class.forName("org.apache.zookeeper.server.ZooKeeperServerMain");
      server.getMethod("main", String[].class).invoke(null, (Object) new String[] {args[0]});
      return;
    }
    for (String properties : args[0].split(File.pathSeparator)) {
      var formatting = Stream.concat(Arrays.stream(args).skip(1), Stream.of("-c", properties));
      if (args.length > 1 && format(formatting.toArray(String[]::new)) != 0) {
        System.exit(1);
      }
      new Thread(() -> Kafka.main(new String[] {properties}), "node").start();
    }
  }

  /** The parent holds our standard input, so it ends however the parent does. */
  private static void endWithParent(String directory) {
    try {
      System.in.transferTo(OutputStream.nullOutputStream());
      // In another process, because the nodes write for as long as this one lives.
      new ProcessBuilder("sh", "-c", "sleep 1; rm -rf \"$0\"", directory).start();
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
