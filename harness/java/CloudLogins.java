import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.IOException;
import java.net.URI;
import java.net.URLDecoder;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardOpenOption;
import java.security.GeneralSecurityException;
import java.util.Base64;
import java.util.HashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Set;
import javax.security.auth.callback.Callback;
import javax.security.auth.callback.UnsupportedCallbackException;
import javax.security.auth.login.AppConfigurationEntry;
import org.apache.kafka.common.security.auth.AuthenticateCallbackHandler;
import org.apache.kafka.common.security.oauthbearer.OAuthBearerValidatorCallback;
import org.apache.kafka.common.security.oauthbearer.internals.secured.BasicOAuthBearerToken;

/**
 * A broker's callback handler that checks each cloud's logins.
 *
 * <p>The JAAS option {@code issued} names a directory with a JSON file for each access key or token
 * that a test has issued. Every login with one is appended to a file beside it, as a line of the
 * login's kind or {@code refused}, a space, and the token or the reason.
 */
public final class CloudLogins implements AuthenticateCallbackHandler {
  private static final ObjectMapper JSON = new ObjectMapper();
  private static final String BROKER_HOST = "127.0.0.1";

  /** How {@code https:} begins in base64. */
  private static final String SIGNED_URL = "aHR0cHM6";

  private Path directory;

  /** What a login was checked against. */
  record Issued(String principal, long expiresMs, String secret, String sessionToken) {}

  private interface Check {
    void run(Issued issued) throws GeneralSecurityException;
  }

  @Override
  public void configure(Map<String, ?> configs, String mechanism, List<AppConfigurationEntry> jaas) {
    directory = Path.of((String) jaas.get(0).getOptions().get("issued"));
  }

  @Override
  public void handle(Callback[] callbacks) throws IOException, UnsupportedCallbackException {
    for (Callback callback : callbacks) {
      if (callback instanceof MskIamModule.Message message) {
        message.accepted = checkIamMessage(message);
      } else if (callback instanceof OAuthBearerValidatorCallback bearer) {
        String token = bearer.tokenValue();
        Issued issued = checkToken(token);
        if (issued == null) {
          bearer.error("invalid_token", null, null);
        } else {
          long expires = issued.expiresMs();
          bearer.token(new BasicOAuthBearerToken(token, Set.of(), expires, issued.principal(), null));
        }
      } else {
        throw new UnsupportedCallbackException(callback);
      }
    }
  }

  @Override
  public void close() {}

  private Issued checkIamMessage(MskIamModule.Message message) throws IOException {
    Map<String, String> fields = new HashMap<>();
    JsonNode json = JSON.readTree(message.bytes);
    json.fieldNames().forEachRemaining(name -> fields.put(name, json.get(name).asText()));
    return check(
        "AWS_MSK_IAM",
        SigV4.keyId(fields),
        "",
        issued -> {
          SigV4.require("2020_10_22".equals(fields.get("version")), "the version");
          SigV4.verify(fields, BROKER_HOST, issued);
        });
  }

  private Issued checkToken(String token) throws IOException {
    if (token.startsWith(SIGNED_URL)) {
      return checkSignedUrl(URI.create(decode(token)));
    }
    String[] parts = token.split("\\.");
    if (parts.length != 3) {
      return check("bearer", token, token, issued -> {});
    }
    JsonNode header = JSON.readTree(decode(parts[0]));
    JsonNode claims = JSON.readTree(decode(parts[1]));
    return check(
        "google",
        decode(parts[2]),
        token,
        issued -> {
          SigV4.require(header.path("alg").asText().equals("GOOG_OAUTH2_TOKEN"), "alg");
          SigV4.require(claims.path("sub").asText().equals(issued.principal()), "sub");
          SigV4.require(claims.path("scope").asText().equals("kafka"), "scope");
          SigV4.require(Math.abs(claims.path("exp").asLong() - issued.expiresMs() / 1000) < 60, "exp");
        });
  }

  private Issued checkSignedUrl(URI url) throws IOException {
    Map<String, String> fields = new HashMap<>(Map.of("host", url.getHost()));
    for (String pair : url.getRawQuery().split("&")) {
      String[] parts = pair.split("=", 2);
      fields.put(parts[0].toLowerCase(Locale.ROOT), URLDecoder.decode(parts[1], StandardCharsets.UTF_8));
    }
    String host = "kafka." + SigV4.REGION + ".amazonaws.com";
    return check("signed-url", SigV4.keyId(fields), "", issued -> SigV4.verify(fields, host, issued));
  }

  /** Gives null for a login that is refused. */
  private Issued check(String kind, String id, String token, Check check) throws IOException {
    if (!id.matches("[\\w-]+") || !Files.exists(directory.resolve(id))) {
      return null;
    }
    Issued issued = JSON.readValue(directory.resolve(id).toFile(), Issued.class);
    try {
      SigV4.require(System.currentTimeMillis() < issued.expiresMs(), "the expiry");
      check.run(issued);
    } catch (GeneralSecurityException refusal) {
      record(id, "refused " + refusal.getMessage());
      return null;
    }
    record(id, kind + " " + token);
    return issued;
  }

  private void record(String id, String line) throws IOException {
    Path log = directory.resolve(id + ".log");
    Files.writeString(log, line + "\n", StandardOpenOption.CREATE, StandardOpenOption.APPEND);
  }

  private static String decode(String part) {
    return new String(Base64.getUrlDecoder().decode(part), StandardCharsets.UTF_8);
  }
}
