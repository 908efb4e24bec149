import java.util.List;
import java.util.stream.Collectors;
import org.apache.kafka.clients.admin.AdminClientConfig;
import org.apache.kafka.clients.consumer.ConsumerConfig;
import org.apache.kafka.clients.producer.ProducerConfig;
import org.apache.kafka.common.config.ConfigDef;

/** Prints every key of each Java client at its default, and an empty line after each client. */
final class Defaults {
  private Defaults() {}

  public static void main(String[] args) {
    var clients =
        List.of(
            ProducerConfig.configDef(), ConsumerConfig.configDef(), AdminClientConfig.configDef());
    for (ConfigDef client : clients) {
      for (ConfigDef.ConfigKey key : client.configKeys().values()) {
        System.out.println(key.name + "=" + (key.hasDefault() ? text(key.defaultValue) : ""));
      }
      System.out.println();
    }
  }

  private static String text(Object value) {
    if (value instanceof List<?> items) {
      return items.stream().map(Defaults::text).collect(Collectors.joining(","));
    }
    if (value instanceof Class<?> type) {
      return type.getName();
    }
    return value == null ? "" : value.toString();
  }
}
