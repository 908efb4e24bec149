import com.google.cloud.hosted.kafka.auth.GcpLoginCallbackHandler;
import java.nio.charset.StandardCharsets;
import java.util.List;
import java.util.Map;
import javax.security.auth.callback.Callback;
import org.apache.kafka.common.security.oauthbearer.OAuthBearerTokenCallback;
import software.amazon.awssdk.auth.credentials.AwsBasicCredentials;
import software.amazon.awssdk.auth.credentials.AwsCredentials;
import software.amazon.awssdk.auth.credentials.AwsSessionCredentials;
import software.amazon.msk.auth.iam.internals.AWS4SignedPayloadGenerator;
import software.amazon.msk.auth.iam.internals.AuthenticationRequestParams;

/** Prints what a vendor's own library would send to a broker. */
final class Vendors {
  private Vendors() {}

  /** Takes {@code google}, or {@code amazon HOST KEY_ID SECRET USER_AGENT [SESSION_TOKEN]}. */
  public static void main(String[] args) throws Exception {
    System.out.print(args[0].equals("google") ? google() : amazon(args));
  }

  private static String amazon(String[] args) throws Exception {
    AwsCredentials credentials =
        args.length > 5
            ? AwsSessionCredentials.create(args[2], args[3], args[5])
            : AwsBasicCredentials.create(args[2], args[3]);
    var request = AuthenticationRequestParams.create(args[1], credentials, args[4]);
    while (true) {
      byte[] payload = new AWS4SignedPayloadGenerator().signedPayload(request);
      String message = new String(payload, StandardCharsets.UTF_8);
      // It reads the clock twice, and asks for less than 900 seconds if a second ends in between.
      if (message.contains("\"900\"")) {
        return message;
      }
    }
  }

  private static String google() throws Exception {
    var handler = new GcpLoginCallbackHandler();
    handler.configure(Map.of(), "OAUTHBEARER", List.of());
    var callback = new OAuthBearerTokenCallback();
    handler.handle(new Callback[] {callback});
    return callback.token().value();
  }
}
