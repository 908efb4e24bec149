use harness::{Result, Topic};
use tidegate::security::Sasl;
use tidegate::{Client, ErrorKind, Record, Start};

use crate::rig::{PASSWORD, Rig, assert_names};

pub(crate) async fn a_missing_acl_is_named_for_producing_and_reading(rig: &Rig) -> Result<()> {
    let client = alice(rig).await?;
    let topic = rig.kafka.admin().create_topic(Topic::unique("guarded")).await?;

    let failure =
        client.producer().build().await?.send(Record::to(&topic)).await?.await.unwrap_err();
    let mut reader = client.reader(&*topic, Start::Earliest).build().await?.merged();
    for error in [failure.error(), &reader.recv().await.unwrap_err()] {
        assert_names(error, ErrorKind::Authorization, &topic);
        assert_names(error, ErrorKind::Authorization, "TOPIC_AUTHORIZATION_FAILED");
    }
    Ok(())
}

async fn alice(rig: &Rig) -> Result<Client> {
    Ok(Client::connect(rig.config("LOGIN").sasl(Sasl::plain("alice", PASSWORD))).await?)
}
