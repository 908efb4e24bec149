import com.fasterxml.jackson.core.type.TypeReference;
import com.fasterxml.jackson.databind.JsonNode;
import java.io.IOException;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.concurrent.ExecutionException;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.AlterConfigOp;
import org.apache.kafka.clients.admin.ConfigEntry;
import org.apache.kafka.clients.admin.ListOffsetsOptions;
import org.apache.kafka.clients.admin.NewPartitionReassignment;
import org.apache.kafka.clients.admin.NewPartitions;
import org.apache.kafka.clients.admin.NewTopic;
import org.apache.kafka.clients.admin.OffsetSpec;
import org.apache.kafka.clients.admin.RecordsToDelete;
import org.apache.kafka.clients.consumer.OffsetAndMetadata;
import org.apache.kafka.common.ElectionType;
import org.apache.kafka.common.IsolationLevel;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.config.ConfigResource;
import org.apache.kafka.common.errors.ElectionNotNeededException;
import org.apache.kafka.common.quota.ClientQuotaAlteration;
import org.apache.kafka.common.quota.ClientQuotaEntity;

/** Administers the cluster whose bootstrap address is its one argument. */
final class Administrator {
  private final Admin admin;

  private Administrator(String bootstrap) {
    // A request that went to a frozen broker is tried elsewhere well before the call's deadline.
    admin =
        Admin.create(
            Map.of(
                "bootstrap.servers", bootstrap,
                "request.timeout.ms", "10000",
                "retry.backoff.ms", "20",
                "retry.backoff.max.ms", "200"));
  }

  public static void main(String[] args) throws IOException {
    JsonLines.serve(new Administrator(args[0])::handle);
  }

  private Object handle(String op, JsonNode request) throws Exception {
    String topic = request.path("topic").asText();
    String group = request.path("group").asText();
    var partition = new TopicPartition(topic, request.path("partition").asInt());
    long offset = request.path("offset").asLong();
    return switch (op) {
      case "create_topic" -> admin.createTopics(List.of(newTopic(topic, request))).all().get();
      case "delete_topic" -> admin.deleteTopics(List.of(topic)).all().get();
      case "add_partitions" -> {
        var total = NewPartitions.increaseTo(request.get("total").asInt());
        yield admin.createPartitions(Map.of(topic, total)).all().get();
      }
      case "set_config" -> setConfig(request);
      case "set_quota" -> setQuota(request);
      case "reassign" -> reassign(partition, request);
      case "elect" -> elect(partition, ElectionType.valueOf(request.get("election").asText()));
      case "offsets" -> offsets(topic, request);
      case "delete_records" ->
          admin.deleteRecords(Map.of(partition, RecordsToDelete.beforeOffset(offset))).all().get();
      case "commit" -> {
        var offsets = Map.of(partition, new OffsetAndMetadata(offset));
        yield admin.alterConsumerGroupOffsets(group, offsets).all().get();
      }
      default -> throw new IllegalArgumentException("unknown op " + op);
    };
  }

  private static NewTopic newTopic(String name, JsonNode request) {
    var assignment =
        JsonLines.JSON.convertValue(
            request.get("assignment"), new TypeReference<Map<Integer, List<Integer>>>() {});
    var partitions = Optional.of(request.get("partitions").asInt());
    var replication = Optional.ofNullable(request.get("replication").numberValue());
    NewTopic topic =
        assignment.isEmpty()
            ? new NewTopic(name, partitions, replication.map(Number::shortValue))
            : new NewTopic(name, assignment);
    return topic.configs(JsonLines.config(request, Map.of()));
  }

  private Void setConfig(JsonNode request) throws Exception {
    var type = ConfigResource.Type.valueOf(request.get("type").asText());
    var resource = new ConfigResource(type, request.get("resource").asText());
    var entry = new ConfigEntry(request.get("name").asText(), request.get("value").asText());
    var change = new AlterConfigOp(entry, AlterConfigOp.OpType.SET);
    return admin.incrementalAlterConfigs(Map.of(resource, List.of(change))).all().get();
  }

  private Void setQuota(JsonNode request) throws Exception {
    var client = Map.of(ClientQuotaEntity.CLIENT_ID, request.get("client").asText());
    Double value = request.get("value").isNull() ? null : request.get("value").asDouble();
    var change = new ClientQuotaAlteration.Op(request.get("name").asText(), value);
    var alteration = new ClientQuotaAlteration(new ClientQuotaEntity(client), List.of(change));
    return admin.alterClientQuotas(List.of(alteration)).all().get();
  }

  private Void reassign(TopicPartition partition, JsonNode request) throws Exception {
    var replicas = List.of(JsonLines.JSON.treeToValue(request.get("replicas"), Integer[].class));
    var target = Optional.of(new NewPartitionReassignment(replicas));
    return admin.alterPartitionReassignments(Map.of(partition, target)).all().get();
  }

  private Void elect(TopicPartition partition, ElectionType election) throws Exception {
    try {
      admin.electLeaders(election, Set.of(partition)).all().get();
    } catch (ExecutionException e) {
      if (!(e.getCause() instanceof ElectionNotNeededException)) {
        throw e;
      }
    }
    return null;
  }

  private long[] offsets(String topic, JsonNode request) throws Exception {
    Map<TopicPartition, OffsetSpec> wanted = new HashMap<>();
    long[] offsets = new long[request.get("partitions").asInt()];
    for (int index = 0; index < offsets.length; index++) {
      var spec = request.get("start").asBoolean() ? OffsetSpec.earliest() : OffsetSpec.latest();
      wanted.put(new TopicPartition(topic, index), spec);
    }
    var options = new ListOffsetsOptions(IsolationLevel.valueOf(request.get("isolation").asText()));
    var found = admin.listOffsets(wanted, options).all().get();
    found.forEach((partition, info) -> offsets[partition.partition()] = info.offset());
    return offsets;
  }
}
