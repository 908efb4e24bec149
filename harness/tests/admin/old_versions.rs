//! A current cluster, spoken to in the request versions of Kafka 2.1.

use std::io;

use harness::{Kafka, Result};
use tidegate::admin::{Admin, GroupState, GroupType};
use tidegate::{Client, Config, ErrorCode};
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream, copy, duplex, split};
use tokio::net::TcpStream;

use super::offsets::set_a_groups_offsets;
use super::topics::change_a_topics_configs;

/// The keys that administration uses and Kafka 2.1 had, with their highest versions.
const KAFKA_2_1: [(i16, i16); 14] = [
    (2, 4),
    (3, 7),
    (8, 6),
    (9, 5),
    (10, 2),
    (15, 2),
    (16, 2),
    (19, 3),
    (20, 3),
    (21, 1),
    (32, 2),
    (33, 1),
    (37, 1),
    (42, 1),
];

#[deadline::test]
#[ignore = "needs Kafka"]
async fn rewriting_all_configs_keeps_those_that_are_not_changed() -> Result<()> {
    change_a_topics_configs(&connect(&Kafka::shared()?).await?).await
}

#[deadline::test]
#[ignore = "needs Kafka"]
async fn a_group_is_managed_and_then_missing() -> Result<()> {
    let kafka = Kafka::shared()?;
    let admin = connect(&kafka).await?;
    let (_, group) = set_a_groups_offsets(&kafka, &admin).await?;
    let listed = admin.list_groups().await?.into_iter().find(|g| g.id() == group).unwrap();
    assert_eq!((listed.group_type(), listed.state()), (GroupType::Classic, GroupState::Unknown));

    admin.delete_groups([&group]).await.all()?;
    let error = admin.describe_groups([&group]).await.single().unwrap_err();
    assert_eq!(error.code(), Some(ErrorCode::GROUP_ID_NOT_FOUND));
    Ok(())
}

pub(crate) async fn connect(kafka: &Kafka) -> Result<Admin> {
    connect_to(kafka.bootstrap()).await
}

pub(crate) async fn connect_to(bootstrap: &str) -> Result<Admin> {
    Ok(Client::connect(Config::new(bootstrap).dialer(dial)).await?.admin())
}

/// Relays a connection, and rewrites the reply that lists the broker's versions.
async fn dial(host: String, port: u16) -> io::Result<DuplexStream> {
    let (mut from_broker, mut to_broker) = TcpStream::connect((host, port)).await?.into_split();
    let (near, far) = duplex(1 << 16);
    let (mut from_client, mut to_client) = split(far);
    tokio::spawn(async move { copy(&mut from_client, &mut to_broker).await });
    tokio::spawn(async move {
        // An older broker first refuses the client's version of ApiVersions.
        let mut is_refusal = true;
        while is_refusal {
            let length = from_broker.read_u32().await?;
            let mut reply = vec![0; length as usize];
            from_broker.read_exact(&mut reply).await?;
            is_refusal = reply[4..6] != [0, 0];
            if !is_refusal {
                age(&mut reply);
            }
            to_client.write_u32(length).await?;
            to_client.write_all(&reply).await?;
        }
        copy(&mut from_broker, &mut to_client).await
    });
    Ok(near)
}

/// After the correlation id and error code come a count plus one, and for each API its key, lowest
/// version, highest version and an empty list of tags.
fn age(reply: &mut [u8]) {
    let count = usize::from(reply[6]) - 1;
    assert!(count < 127, "the count no longer fits one byte");
    for api in reply[7..].chunks_exact_mut(7).take(count) {
        match KAFKA_2_1.iter().find(|(key, _)| api[..2] == key.to_be_bytes()) {
            Some((_, highest)) => api[4..6].copy_from_slice(&highest.to_be_bytes()),
            None => api[..2].copy_from_slice(&i16::MAX.to_be_bytes()),
        }
    }
}
