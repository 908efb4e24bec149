//! A token server on loopback.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use base64::prelude::{BASE64_STANDARD, Engine};
use harness::{Result, Topic};
use parking_lot::Mutex;
use tidegate::security::{Oidc, Sasl};
use tidegate::{Client, ErrorKind, Record};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;

use super::fixture::{Fixture, connects, is_refused, jwt};
use super::pki::{LOOPBACK, subject};

#[deadline::test]
#[ignore = "needs Java"]
async fn a_token_is_fetched_over_tls_and_shared() -> Result<()> {
    let fixture = Fixture::shared().await?;
    let identity = fixture.authority.issue(&subject("tokens", &LOOPBACK));
    let server = Server::start(Some(identity.acceptor()?), [granted()]).await?;
    let oidc = Oidc::new(&server.url, "billing", "hunter2+").scope("kafka read");
    let untrusting = fixture.config("LOGIN").sasl(Sasl::oidc(oidc.clone()));
    is_refused(untrusting, ErrorKind::Authentication, "not from a trusted authority").await;

    let client =
        Client::connect(fixture.config("LOGIN").sasl(Sasl::oidc(oidc.tls(fixture.tls())))).await?;
    let topic = fixture.kafka.admin().create_topic(Topic::unique("oidc")).await?;
    client.producer().build().await?.send(Record::to(&topic)).await?.await?;

    let requests = server.requests.lock();
    let [request] = &requests[..] else { panic!("{requests:?}") };
    assert!(request.starts_with("POST /token?tenant=1 HTTP/1.1\r\n"), "{request}");
    assert!(
        request.contains(&format!(": Basic {}\r\n", BASE64_STANDARD.encode("billing:hunter2+"))),
        "{request}"
    );
    assert!(
        request.ends_with("\r\n\r\ngrant_type=client_credentials&scope=kafka+read"),
        "{request}"
    );
    Ok(())
}

#[deadline::test]
#[ignore = "needs Java"]
async fn a_refusal_is_final_and_an_outage_is_not() -> Result<()> {
    let fixture = Fixture::shared().await?;
    let config =
        |url: &str| fixture.config("LOGIN").sasl(Sasl::oidc(Oidc::new(url, "billing", "hunter2")));
    for (status, body, words) in [
        (
            401,
            r#"{"error":"invalid_client","error_description":"Bad secret"}"#,
            "invalid_client, Bad secret",
        ),
        (302, "", "302 Found"),
        (200, "<html>", "no access_token"),
    ] {
        let server = Server::start(None, [(status, body.to_owned())]).await?;
        is_refused(config(&server.url), ErrorKind::Authentication, words).await;
    }

    let server = Server::start(None, [(503, String::new()), granted()]).await?;
    let with_login = server.url.replace("://", "://billing:hunter2@");
    is_refused(config(&with_login), ErrorKind::Config, "no login in it").await;
    connects(config(&server.url)).await?;
    assert_eq!(server.requests.lock().len(), 2);
    Ok(())
}

pub(crate) fn granted() -> (u16, String) {
    let token = jwt("billing", SystemTime::now() + Duration::from_secs(3600));
    (200, format!(r#"{{"access_token":"{token}","token_type":"Bearer","expires_in":"3600"}}"#))
}

pub(crate) struct Server {
    pub(crate) url: String,
    pub(crate) requests: Arc<Mutex<Vec<String>>>,
}

impl Server {
    /// Gives each reply once, in order.
    pub(crate) async fn start<const N: usize>(
        tls: Option<TlsAcceptor>,
        replies: [(u16, String); N],
    ) -> Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let scheme = if tls.is_some() { "https" } else { "http" };
        let url = format!("{scheme}://{}/token?tenant=1", listener.local_addr()?);
        let requests = Arc::<Mutex<Vec<_>>>::default();
        let seen = Arc::clone(&requests);
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                let Some(reply) = replies.get(seen.lock().len()) else { break };
                let _ = match &tls {
                    Some(tls) => {
                        async { answer(tls.accept(stream).await?, reply, &seen).await }.await
                    }
                    None => answer(stream, reply, &seen).await,
                };
            }
        });
        Ok(Self { url, requests })
    }
}

async fn answer(
    mut stream: impl AsyncRead + AsyncWrite + Unpin,
    (status, body): &(u16, String),
    seen: &Mutex<Vec<String>>,
) -> Result<()> {
    let mut request = String::new();
    while !request.ends_with("\r\n\r\n") {
        request.push(stream.read_u8().await?.into());
    }
    let length =
        request.lines().find_map(|line| line.strip_prefix("content-length: ")).unwrap().parse()?;
    (&mut stream).take(length).read_to_string(&mut request).await?;
    seen.lock().push(request);

    let reply = format!("HTTP/1.1 {status} \r\ncontent-length: {}\r\n\r\n{body}", body.len());
    stream.write_all(reply.as_bytes()).await?;
    Ok(stream.shutdown().await?)
}
