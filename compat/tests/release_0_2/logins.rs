//! Logins from outside the client. Nothing here connects.

use std::error::Error;

use anyhow::Result;
use tidegate::properties::Properties;
use tidegate::security::{PermanentError, Sasl, SaslExchange, SaslMechanism};
use tidegate::{Config, KeyHash};
use tidegate_auth::aws::MskIam;
use tidegate_auth::azure::Entra;
use tidegate_auth::google::ManagedKafka;

const NO_VARIABLES: [(&str, &str); 0] = [];

struct Greeting;

impl SaslMechanism for Greeting {
    fn name(&self) -> &str {
        "GREETING"
    }

    async fn log_in(
        &self,
        exchange: &mut SaslExchange<'_>,
    ) -> Result<(), Box<dyn Error + Send + Sync>> {
        let greeting = format!("hello, {}", exchange.host());
        let reply = exchange.send(greeting.as_bytes()).await?;
        if reply.is_empty() { Ok(()) } else { Err(PermanentError::new("it talked back").into()) }
    }
}

#[test]
fn each_login_names_its_mechanism() {
    let iam = || MskIam::new().environment(NO_VARIABLES).region("eu-west-1");
    for (sasl, mechanism) in [
        (Sasl::custom(Greeting), "GREETING"),
        (iam().sasl(), "AWS_MSK_IAM"),
        (iam().oauth_bearer(), "OAUTHBEARER"),
        (Entra::new().environment(NO_VARIABLES).client_id("id").sasl(), "OAUTHBEARER"),
        (ManagedKafka::new().environment(NO_VARIABLES).sasl(), "OAUTHBEARER"),
    ] {
        assert_eq!(Config::new("localhost:9092").sasl(sasl).sasl_mechanism(), Some(mechanism));
    }
}

#[test]
fn a_properties_file_for_msk_and_a_registry_loads() -> Result<()> {
    let properties = Properties::new().text(include_str!("../../samples/msk.properties"));
    let loaded = properties.logins(tidegate_auth::logins_with_environment(NO_VARIABLES)).load()?;
    assert_eq!(loaded.config().sasl_mechanism(), Some("AWS_MSK_IAM"));
    assert_eq!(loaded.key_hash(), Some(KeyHash::Murmur2));
    assert!(matches!(loaded.start(), Some(tidegate::Start::Time(_))));
    tidegate_schema::Registry::from_properties(&loaded)?.build()?;
    Ok(())
}
