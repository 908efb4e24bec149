use harness::{Result, Topic};
use tidegate::consumer::Protocol;
use tidegate::security::Sasl;
use tidegate::{Client, ErrorKind, Record, Start};

use super::fixture::{Fixture, PASSWORD, assert_names};

#[deadline::test]
#[ignore = "needs Java"]
async fn a_missing_acl_is_named_for_producing_and_reading() -> Result<()> {
    let fixture = Fixture::shared().await?;
    let client = alice(fixture).await?;
    let topic = fixture.kafka.admin().create_topic(Topic::unique("guarded")).await?;

    let failure =
        client.producer().build().await?.send(Record::to(&topic)).await?.await.unwrap_err();
    let mut reader = client.reader(&*topic, Start::Earliest).build().await?.merged();
    for error in [failure.error(), &reader.recv().await.unwrap_err()] {
        assert_names(error, ErrorKind::Authorization, &topic);
        assert_names(error, ErrorKind::Authorization, "TOPIC_AUTHORIZATION_FAILED");
    }
    Ok(())
}

#[deadline::test]
#[ignore = "needs Java"]
async fn a_missing_acl_is_named_for_a_group_of_either_protocol() -> Result<()> {
    let fixture = Fixture::shared().await?;
    let client = alice(fixture).await?;
    let topic = fixture.kafka.admin().create_topic(Topic::unique("open")).await?;
    for protocol in [Protocol::Consumer, Protocol::Classic] {
        let group = harness::unique("guarded");
        let builder = client.consumer(&group, [&*topic], Start::Earliest).protocol(protocol);
        let error = builder.build().await?.next().await.unwrap_err();
        assert_names(&error, ErrorKind::Authorization, &group);
        assert_names(&error, ErrorKind::Authorization, "GROUP_AUTHORIZATION_FAILED");
    }
    Ok(())
}

async fn alice(fixture: &Fixture) -> Result<Client> {
    Ok(Client::connect(fixture.config("LOGIN").sasl(Sasl::plain("alice", PASSWORD))).await?)
}
