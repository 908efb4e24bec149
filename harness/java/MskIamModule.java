import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.security.Provider;
import java.security.Security;
import java.util.Map;
import javax.security.auth.callback.Callback;
import javax.security.auth.callback.CallbackHandler;
import javax.security.auth.callback.UnsupportedCallbackException;
import javax.security.sasl.SaslException;
import javax.security.sasl.SaslServer;
import javax.security.sasl.SaslServerFactory;
import org.apache.kafka.common.errors.SaslAuthenticationException;
import org.apache.kafka.common.security.authenticator.SaslInternalConfigs;
import org.apache.kafka.common.security.plain.PlainLoginModule;

/** Gives a broker the mechanism {@code AWS_MSK_IAM}. Its callback handler judges each message. */
public final class MskIamModule extends PlainLoginModule {
  private static final String MECHANISM = "AWS_MSK_IAM";

  static {
    Security.addProvider(new IamProvider());
  }

  /** A client's message, and what the handler found for it. */
  static final class Message implements Callback {
    byte[] bytes;
    CloudLogins.Issued accepted;
  }

  private static final class IamProvider extends Provider {
    private static final long serialVersionUID = 1;

    IamProvider() {
      super(MECHANISM, "1", "The server's side of " + MECHANISM);
      put("SaslServerFactory." + MECHANISM, Factory.class.getName());
    }
  }

  /** The JVM makes this by its name. */
  public static final class Factory implements SaslServerFactory {
    @Override
    public SaslServer createSaslServer(
        String mechanism, String protocol, String host, Map<String, ?> props, CallbackHandler handler) {
      return new Server(handler);
    }

    @Override
    public String[] getMechanismNames(Map<String, ?> props) {
      return new String[] {MECHANISM};
    }
  }

  private static final class Server implements SaslServer {
    private final Message message = new Message();
    private final CallbackHandler handler;

    Server(CallbackHandler handler) {
      this.handler = handler;
    }

    @Override
    public byte[] evaluateResponse(byte[] response) throws SaslException {
      message.bytes = response;
      try {
        handler.handle(new Callback[] {message});
      } catch (IOException | UnsupportedCallbackException e) {
        throw new SaslException("cannot check the message", e);
      }
      if (!isComplete()) {
        throw new SaslAuthenticationException("Access denied");
      }
      return "{\"version\":\"2020_10_22\",\"request-id\":\"1\"}".getBytes(StandardCharsets.UTF_8);
    }

    @Override
    public String getMechanismName() {
      return MECHANISM;
    }

    @Override
    public boolean isComplete() {
      return message.accepted != null;
    }

    @Override
    public String getAuthorizationID() {
      return message.accepted.principal();
    }

    /** A session ends with its credentials. */
    @Override
    public Object getNegotiatedProperty(String name) {
      boolean isLifetime = name.equals(SaslInternalConfigs.CREDENTIAL_LIFETIME_MS_SASL_NEGOTIATED_PROPERTY_KEY);
      return isLifetime ? Long.valueOf(message.accepted.expiresMs()) : null;
    }

    @Override
    public byte[] unwrap(byte[] incoming, int offset, int length) {
      throw new IllegalStateException("there is no security layer");
    }

    @Override
    public byte[] wrap(byte[] outgoing, int offset, int length) {
      throw new IllegalStateException("there is no security layer");
    }

    @Override
    public void dispose() {}
  }
}
