use std::fs;

use harness::{Result, Topic};
use tidegate::security::Tls;
use tidegate::{Client, ErrorKind, Record, Start};
use tokio::net::TcpStream;

use super::fixture::{Fixture, assert_names, connects, is_given_up, is_refused};
use super::pki::{Authority, subject};

#[deadline::test]
#[ignore = "needs Java"]
async fn every_authority_of_a_bundle_is_trusted() -> Result<()> {
    let fixture = Fixture::shared().await?;
    let bundle = Authority::new("other").root() + &fixture.authority.root();
    fs::create_dir(fixture.path("roots"))?;
    fixture.file("roots/notes.txt", "not a certificate");
    let file =
        fixture.file("roots/bundle.pem", format!("\u{feff}{}", bundle.replace('\n', "\r\n")));
    for tls in [
        Tls::new().trust_pem(&bundle),
        Tls::new().trust_pem(bundle.replace('\n', " ")),
        Tls::new().trust_file(file),
        Tls::new().trust_file(fixture.path("roots")),
        fixture.tls().trust_system_roots(),
    ] {
        connects(fixture.config("TLS").tls(tls)).await?;
    }
    Ok(())
}

#[deadline::test]
#[ignore = "needs Java"]
async fn both_versions_are_spoken_unless_one_is_required() -> Result<()> {
    let fixture = Fixture::shared().await?;
    connects(fixture.config("OLD").tls(fixture.tls())).await?;
    connects(fixture.config("TLS").tls(fixture.tls().require_tls13(true))).await?;
    is_refused(
        fixture.config("OLD").tls(fixture.tls().require_tls13(true)),
        ErrorKind::Tls,
        "no TLS version",
    )
    .await;
    Ok(())
}

#[deadline::test]
#[ignore = "needs Java"]
async fn a_bad_certificate_is_refused_with_the_reason() -> Result<()> {
    let fixture = Fixture::shared().await?;
    for (listener, tls, words) in [
        ("TLS", Tls::new(), "not from a trusted authority"),
        (
            "TLS",
            Tls::new().trust_pem(Authority::new("trusted").root()),
            "not from a trusted authority",
        ),
        ("EXPIRED", fixture.tls(), "has expired"),
        ("MISNAMED", fixture.tls(), "is for another name"),
        ("CA", fixture.tls(), "is a CA certificate"),
    ] {
        is_refused(fixture.config(listener).tls(tls), ErrorKind::Tls, words).await;
    }
    Ok(())
}

#[deadline::test]
#[ignore = "needs Java"]
async fn names_are_normalised_and_can_be_overridden() -> Result<()> {
    let fixture = Fixture::shared().await?;
    let address = fixture.kafka.listener("TLS")?;
    let tunnel = fixture
        .config("TLS")
        .tls(fixture.tls())
        .dialer(move |_, _| TcpStream::connect(address.clone()));
    for host in ["localhost.", "LocalHost", "[::1]"] {
        connects(tunnel.clone().bootstrap(host)).await?;
    }
    is_refused(tunnel.bootstrap("elsewhere.test"), ErrorKind::Tls, "is for another name").await;
    connects(fixture.config("MISNAMED").tls(fixture.tls().server_name("elsewhere.test"))).await
}

#[deadline::test]
#[ignore = "needs Java"]
async fn skipping_the_name_check_skips_nothing_else() -> Result<()> {
    let fixture = Fixture::shared().await?;
    let lax = fixture.tls().verify_names(false);
    is_refused(fixture.config("EXPIRED").tls(lax.clone()), ErrorKind::Tls, "has expired").await;
    is_refused(
        fixture.config("TLS").tls(Tls::new().verify_names(false)),
        ErrorKind::Tls,
        "trusted authority",
    )
    .await;
    connects(fixture.config("OLD").tls(lax.clone())).await?;
    connects(fixture.config("MISNAMED").tls(lax)).await
}

#[deadline::test]
#[ignore = "needs Java"]
async fn tls_on_one_side_only_is_recognised() -> Result<()> {
    let fixture = Fixture::shared().await?;
    is_refused(fixture.config("TLS"), ErrorKind::Tls, "turn TLS on").await;
    is_given_up(
        fixture.config("PLAINTEXT").tls(fixture.tls()),
        ErrorKind::Tls,
        "may not speak TLS",
    )
    .await;
    Ok(())
}

#[deadline::test]
#[ignore = "needs Java"]
async fn a_client_certificate_is_sent_with_its_intermediate() -> Result<()> {
    let fixture = Fixture::shared().await?;
    let owner = fixture.authority.issue(&subject("owner", &[]));
    let client = Client::connect(
        fixture.config("MUTUAL").tls(fixture.tls().identity_pem(owner.chain, owner.key)),
    )
    .await?;
    let topic = fixture.kafka.admin().create_topic(Topic::unique("guarded")).await?;
    client.producer().build().await?.send(Record::to(&topic).value("mine")).await?.await?;
    Ok(())
}

#[deadline::test]
#[ignore = "needs Java"]
async fn a_missing_or_foreign_client_certificate_is_named() -> Result<()> {
    let fixture = Fixture::shared().await?;
    let foreign = Authority::new("other").issue(&subject("owner", &[]));
    let own = fixture.authority.issue(&subject("owner", &[]));
    let mutual = |tls| fixture.config("MUTUAL").tls(tls);
    is_refused(mutual(fixture.tls()), ErrorKind::Tls, "client certificate").await;
    is_refused(
        mutual(fixture.tls().identity_pem(&foreign.chain, &foreign.key)),
        ErrorKind::Tls,
        "client certificate",
    )
    .await;
    is_refused(
        mutual(fixture.tls().identity_pem(&own.chain, &foreign.key)),
        ErrorKind::Config,
        "does not belong",
    )
    .await;
    is_refused(
        mutual(fixture.tls().identity_pem(&own.chain, &own.chain)),
        ErrorKind::Config,
        "0 private keys",
    )
    .await;
    Ok(())
}

/// Each reader fetches on a connection of its own, and what it may read shows whose certificate that has.
#[deadline::test]
#[ignore = "needs Java"]
async fn a_rotated_certificate_serves_new_connections() -> Result<()> {
    let fixture = Fixture::shared().await?;
    let topic = fixture.kafka.admin().create_topic(Topic::unique("guarded")).await?;
    let super_user = Client::connect(fixture.config("PLAINTEXT")).await?;
    super_user.producer().build().await?.send(Record::to(&topic).value("mine")).await?.await?;

    let [guest, owner] =
        ["guest", "owner"].map(|name| fixture.authority.issue(&subject(name, &[])));
    let tls = fixture.tls().identity_files(
        fixture.file("rotated.pem", guest.chain),
        fixture.file("rotated.key", guest.key),
    );
    let client = Client::connect(fixture.config("MUTUAL").tls(tls)).await?;
    let read =
        async || client.reader(&*topic, Start::Earliest).build().await?.merged().recv().await;

    fixture.file("rotated.key", owner.key);
    assert_names(&read().await.unwrap_err(), ErrorKind::Authorization, &topic);
    fixture.file("rotated.pem", owner.chain);
    assert_eq!(read().await?.unwrap().value(), Some(&b"mine"[..]));
    Ok(())
}
