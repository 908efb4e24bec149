use std::fs;

use harness::{Result, Topic};
use tidegate::security::Tls;
use tidegate::{Client, ErrorKind, Record, Start};
use tokio::net::TcpStream;

use crate::pki::{Authority, subject};
use crate::rig::{Rig, assert_names, connects, is_given_up, is_refused};

pub(crate) async fn every_authority_of_a_bundle_is_trusted(rig: &Rig) -> Result<()> {
    let bundle = Authority::new("other").root() + &rig.authority.root();
    fs::create_dir(rig.path("roots"))?;
    rig.file("roots/notes.txt", "not a certificate");
    let file = rig.file("roots/bundle.pem", format!("\u{feff}{}", bundle.replace('\n', "\r\n")));
    for tls in [
        Tls::new().trust_pem(&bundle),
        Tls::new().trust_pem(bundle.replace('\n', " ")),
        Tls::new().trust_file(file),
        Tls::new().trust_file(rig.path("roots")),
        rig.tls().trust_system_roots(),
    ] {
        connects(rig.config("TLS").tls(tls)).await?;
    }
    Ok(())
}

pub(crate) async fn both_versions_are_spoken_unless_one_is_required(rig: &Rig) -> Result<()> {
    connects(rig.config("OLD").tls(rig.tls())).await?;
    connects(rig.config("TLS").tls(rig.tls().require_tls13(true))).await?;
    is_refused(
        rig.config("OLD").tls(rig.tls().require_tls13(true)),
        ErrorKind::Tls,
        "no TLS version",
    )
    .await;
    Ok(())
}

pub(crate) async fn a_bad_certificate_is_refused_with_the_reason(rig: &Rig) -> Result<()> {
    for (listener, tls, words) in [
        ("TLS", Tls::new(), "not from a trusted authority"),
        (
            "TLS",
            Tls::new().trust_pem(Authority::new("trusted").root()),
            "not from a trusted authority",
        ),
        ("EXPIRED", rig.tls(), "has expired"),
        ("MISNAMED", rig.tls(), "is for another name"),
        ("CA", rig.tls(), "is a CA certificate"),
        ("V1", rig.tls(), "is X.509 version 1"),
    ] {
        is_refused(rig.config(listener).tls(tls), ErrorKind::Tls, words).await;
    }
    Ok(())
}

pub(crate) async fn names_are_normalised_and_can_be_overridden(rig: &Rig) -> Result<()> {
    let address = rig.kafka.listener("TLS")?;
    let tunnel =
        rig.config("TLS").tls(rig.tls()).dialer(move |_, _| TcpStream::connect(address.clone()));
    for host in ["localhost.", "LocalHost", "[::1]"] {
        connects(tunnel.clone().bootstrap(host)).await?;
    }
    is_refused(tunnel.bootstrap("elsewhere.test"), ErrorKind::Tls, "is for another name").await;
    connects(rig.config("MISNAMED").tls(rig.tls().server_name("elsewhere.test"))).await
}

pub(crate) async fn skipping_the_name_check_skips_nothing_else(rig: &Rig) -> Result<()> {
    let lax = rig.tls().verify_names(false);
    is_refused(rig.config("EXPIRED").tls(lax.clone()), ErrorKind::Tls, "has expired").await;
    is_refused(
        rig.config("TLS").tls(Tls::new().verify_names(false)),
        ErrorKind::Tls,
        "trusted authority",
    )
    .await;
    connects(rig.config("OLD").tls(lax.clone())).await?;
    connects(rig.config("MISNAMED").tls(lax)).await
}

pub(crate) async fn tls_on_one_side_only_is_recognised(rig: &Rig) -> Result<()> {
    is_refused(rig.config("TLS"), ErrorKind::Tls, "turn TLS on").await;
    is_given_up(rig.config("PLAINTEXT").tls(rig.tls()), ErrorKind::Tls, "may not speak TLS").await;
    Ok(())
}

pub(crate) async fn a_client_certificate_is_sent_with_its_intermediate(rig: &Rig) -> Result<()> {
    let owner = rig.authority.issue(&subject("owner", &[]));
    let client =
        Client::connect(rig.config("MUTUAL").tls(rig.tls().identity_pem(owner.chain, owner.key)))
            .await?;
    let topic = rig.kafka.admin().create_topic(Topic::unique("guarded")).await?;
    client.producer().build().await?.send(Record::to(&topic).value("mine")).await?.await?;
    Ok(())
}

pub(crate) async fn a_missing_or_foreign_client_certificate_is_named(rig: &Rig) -> Result<()> {
    let foreign = Authority::new("other").issue(&subject("owner", &[]));
    let own = rig.authority.issue(&subject("owner", &[]));
    let mutual = |tls| rig.config("MUTUAL").tls(tls);
    is_refused(mutual(rig.tls()), ErrorKind::Tls, "client certificate").await;
    is_refused(
        mutual(rig.tls().identity_pem(&foreign.chain, &foreign.key)),
        ErrorKind::Tls,
        "client certificate",
    )
    .await;
    is_refused(
        mutual(rig.tls().identity_pem(&own.chain, &foreign.key)),
        ErrorKind::Config,
        "does not belong",
    )
    .await;
    is_refused(
        mutual(rig.tls().identity_pem(&own.chain, &own.chain)),
        ErrorKind::Config,
        "0 private keys",
    )
    .await;
    Ok(())
}

/// Each reader fetches on a connection of its own, and what it may read shows whose certificate that has.
pub(crate) async fn a_rotated_certificate_serves_new_connections(rig: &Rig) -> Result<()> {
    let topic = rig.kafka.admin().create_topic(Topic::unique("guarded")).await?;
    let insider = Client::connect(rig.config("PLAINTEXT")).await?;
    insider.producer().build().await?.send(Record::to(&topic).value("mine")).await?.await?;

    let [guest, owner] = ["guest", "owner"].map(|name| rig.authority.issue(&subject(name, &[])));
    let tls = rig
        .tls()
        .identity_files(rig.file("rotated.pem", guest.chain), rig.file("rotated.key", guest.key));
    let client = Client::connect(rig.config("MUTUAL").tls(tls)).await?;
    let read =
        async || client.reader(&*topic, Start::Earliest).build().await?.merged().recv().await;

    rig.file("rotated.key", owner.key);
    assert_names(&read().await.unwrap_err(), ErrorKind::Authorization, &topic);
    rig.file("rotated.pem", owner.chain);
    assert_eq!(read().await?.unwrap().value(), Some(&b"mine"[..]));
    Ok(())
}
