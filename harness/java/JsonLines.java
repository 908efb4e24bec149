import com.fasterxml.jackson.core.type.TypeReference;
import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.util.Collections;
import java.util.HashMap;
import java.util.Map;

/** Answers each JSON line of standard input with one line, {"ok": value} or {"error": text}. */
final class JsonLines {
  static final ObjectMapper JSON = new ObjectMapper();

  interface Handler {
    Object handle(String op, JsonNode request) throws Exception;
  }

  private JsonLines() {}

  /** Serves until the input ends, then ends the process. */
  static void serve(Handler handler) throws IOException {
    var input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    try {
      for (String line = input.readLine(); line != null; line = input.readLine()) {
        System.out.write(JSON.writeValueAsBytes(answer(handler, line)));
        System.out.println();
      }
    } catch (Error e) {
      e.printStackTrace();
    } finally {
      Runtime.getRuntime().halt(0);
    }
  }

  private static Map<String, Object> answer(Handler handler, String line) {
    try {
      JsonNode request = JSON.readTree(line);
      return Collections.singletonMap("ok", handler.handle(request.get("op").asText(), request));
    } catch (Exception e) {
      e.printStackTrace();
      Throwable cause = e.getCause();
      return Map.of("error", cause == null ? e.toString() : e + ", caused by " + cause);
    }
  }

  /** The request's "config" object over some defaults. */
  static Map<String, String> config(JsonNode request, Map<String, String> defaults) {
    Map<String, String> config = new HashMap<>(defaults);
    config.putAll(
        JSON.convertValue(request.get("config"), new TypeReference<Map<String, String>>() {}));
    return config;
  }
}
