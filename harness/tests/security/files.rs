//! Properties files of both dialects, on the listeners that they describe.

use harness::Result;
use tidegate::properties::{Origin, Properties};

use super::fixture::{Fixture, PASSWORD, SCRAM_USER, connects};
use super::oidc::{Server, granted};
use super::stores::write_files;

#[deadline::test]
#[ignore = "needs Java"]
async fn files_of_librdkafka_connect() -> Result<()> {
    let fixture = Fixture::shared().await?;
    let tokens = Server::start(None, [granted()]).await?;
    let plain = format!(
        "security.protocol=sasl_ssl\nssl.ca.location=DIR/ca.pem\nsasl.mechanisms=PLAIN\n\
         sasl.username=alice\nsasl.password={PASSWORD}"
    );
    let mutual = "security.protocol=ssl\nssl.ca.location=DIR/ca.pem\nssl.certificate.location=DIR/user.pem\n\
                  ssl.key.location=DIR/aes.key\nssl.key.password=for-key";
    let misnamed = "security.protocol=ssl\nssl.ca.location=DIR/ca.pem\nssl.endpoint.identification.algorithm=none";
    let oidc = format!(
        "security.protocol=sasl_plaintext\nsasl.mechanism=OAUTHBEARER\nsasl.oauthbearer.method=oidc\n\
         sasl.oauthbearer.client.id=billing\nsasl.oauthbearer.client.secret=hunter2\n\
         sasl.oauthbearer.extensions=logicalCluster=lkc-1,identityPoolId=pool-1\n\
         sasl.oauthbearer.token.endpoint.url={}",
        tokens.url
    );
    let files = [("BRIEF", &*plain), ("MUTUAL", mutual), ("MISNAMED", misnamed), ("LOGIN", &oidc)];
    all_connect(fixture, Origin::Librdkafka, files).await
}

#[deadline::test]
#[ignore = "needs Java"]
async fn files_of_the_java_client_connect() -> Result<()> {
    let fixture = Fixture::shared().await?;
    let tokens = Server::start(None, [granted()]).await?;
    let scram = format!(
        "security.protocol=SASL_SSL\nsasl.mechanism=SCRAM-SHA-512\n\
         sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required \\\n\
         username=\"{SCRAM_USER}\" \\\n password='SCRAM-SHA-512';\n\
         ssl.truststore.type=PEM\nssl.truststore.certificates={}",
        fixture.authority.root().trim().replace('\n', " \\\n")
    );
    let mutual = "security.protocol=SSL\nssl.truststore.location=DIR/trust.p12\nssl.truststore.password=for-store\n\
                  ssl.keystore.location=DIR/java.jks\nssl.keystore.password=for-store\nssl.key.password=for-key";
    let misnamed = "security.protocol=SSL\nssl.truststore.location=DIR/trust.jks\nssl.endpoint.identification.algorithm=";
    let oidc = format!(
        "security.protocol=SASL_PLAINTEXT\nsasl.mechanism=OAUTHBEARER\nsasl.oauthbearer.token.endpoint.url={}\n\
         sasl.jaas.config=org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule required \
         clientId='billing' clientSecret='hunter2' extension_logicalCluster='lkc-1';",
        tokens.url
    );
    let files = [("BRIEF", &*scram), ("MUTUAL", mutual), ("MISNAMED", misnamed), ("LOGIN", &oidc)];
    all_connect(fixture, Origin::Java, files).await
}

async fn all_connect(fixture: &Fixture, origin: Origin, files: [(&str, &str); 4]) -> Result<()> {
    write_files(fixture).await?;
    for (listener, text) in files {
        let text = text.replace("=DIR/", &format!("={}", fixture.path("").display()));
        let properties = Properties::new()
            .written_for(origin)
            .file(fixture.file(&format!("{origin:?}-{listener}.properties"), text))
            .set("bootstrap.servers", fixture.kafka.listener(listener)?)
            .set("socket.connection.setup.timeout.ms", "60000");
        connects(properties.load()?.config()).await?;
    }
    Ok(())
}
