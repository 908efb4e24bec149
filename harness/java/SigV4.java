import java.net.URLEncoder;
import java.nio.charset.StandardCharsets;
import java.security.GeneralSecurityException;
import java.security.MessageDigest;
import java.time.Duration;
import java.time.Instant;
import java.time.OffsetDateTime;
import java.time.format.DateTimeFormatter;
import java.util.HexFormat;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Objects;
import java.util.StringJoiner;
import javax.crypto.Mac;
import javax.crypto.spec.SecretKeySpec;

/** Verifies a presigned request to connect to MSK, given as fields with names in lower case. */
final class SigV4 {
  static final String REGION = "eu-west-1";

  private static final DateTimeFormatter TIME = DateTimeFormatter.ofPattern("yyyyMMdd'T'HHmmssX");
  private static final List<String> SIGNED =
      List.of(
          "Action",
          "X-Amz-Algorithm",
          "X-Amz-Credential",
          "X-Amz-Date",
          "X-Amz-Expires",
          "X-Amz-Security-Token",
          "X-Amz-SignedHeaders");

  private SigV4() {}

  static String keyId(Map<String, String> fields) {
    return fields.getOrDefault("x-amz-credential", "").split("/")[0];
  }

  static void verify(Map<String, String> fields, String host, CloudLogins.Issued issued)
      throws GeneralSecurityException {
    String time = fields.get("x-amz-date");
    Instant signedAt = OffsetDateTime.parse(time, TIME).toInstant();
    require(Duration.between(signedAt, Instant.now()).abs().toSeconds() < 900, "the time");
    require(host.equals(fields.get("host")), "the host");
    require("kafka-cluster:Connect".equals(fields.get("action")), "the action");
    require(fields.containsKey("user-agent"), "the user agent");
    require(Objects.equals(issued.sessionToken(), fields.get("x-amz-security-token")), "the token");

    StringJoiner query = new StringJoiner("&");
    for (String name : SIGNED) {
      String value = fields.get(name.toLowerCase(Locale.ROOT));
      if (value != null) {
        query.add(name + "=" + URLEncoder.encode(value, StandardCharsets.UTF_8));
      }
    }
    String request = "GET\n/\n" + query + "\nhost:" + host + "\n\nhost\n" + sha256("");
    String scope = time.substring(0, 8) + "/" + REGION + "/kafka-cluster/aws4_request";
    byte[] key = ("AWS4" + issued.secret()).getBytes(StandardCharsets.UTF_8);
    for (String part : scope.split("/")) {
      key = hmac(key, part);
    }
    byte[] signature = hmac(key, String.join("\n", "AWS4-HMAC-SHA256", time, scope, sha256(request)));
    require(HexFormat.of().formatHex(signature).equals(fields.get("x-amz-signature")), "the signature");
  }

  static void require(boolean condition, String what) throws GeneralSecurityException {
    if (!condition) {
      throw new GeneralSecurityException(what);
    }
  }

  private static String sha256(String text) throws GeneralSecurityException {
    byte[] hash = MessageDigest.getInstance("SHA-256").digest(text.getBytes(StandardCharsets.UTF_8));
    return HexFormat.of().formatHex(hash);
  }

  private static byte[] hmac(byte[] key, String text) throws GeneralSecurityException {
    Mac mac = Mac.getInstance("HmacSHA256");
    mac.init(new SecretKeySpec(key, "HmacSHA256"));
    return mac.doFinal(text.getBytes(StandardCharsets.UTF_8));
  }
}
