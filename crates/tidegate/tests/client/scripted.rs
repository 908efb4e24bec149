//! Peers that answer with fixed bytes.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tidegate::{Client, Config, Error, ErrorKind};
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream};
use tokio::time::Instant;

use crate::soon;

type Script = fn(key: i16, version: i16, id: [u8; 4]) -> Vec<u8>;
type Seen = Arc<Mutex<Vec<(i16, i16)>>>;

pub(crate) const API_VERSIONS: i16 = 18;

/// Fails to connect to a scripted peer. Returns the error, its delay, and each request's key and version.
pub(crate) async fn fail_to_connect(
    script: impl Fn(i16, i16, [u8; 4]) -> Vec<u8> + Copy + Send + Sync + 'static,
) -> (Error, Duration, Vec<(i16, i16)>) {
    let seen = Seen::default();
    let config = Config::new("scripted:1").dialer({
        let seen = Arc::clone(&seen);
        move |_, _| {
            let (near, far) = tokio::io::duplex(1024);
            tokio::spawn(serve(far, script, Arc::clone(&seen)));
            async { Ok(near) }
        }
    });
    let started = Instant::now();
    let error = soon(Client::connect(config)).await.unwrap_err();
    (error, started.elapsed(), seen.lock().clone())
}

async fn serve(
    mut stream: DuplexStream,
    script: impl Fn(i16, i16, [u8; 4]) -> Vec<u8>,
    seen: Seen,
) -> std::io::Result<()> {
    loop {
        let mut request = vec![0; stream.read_u32().await? as usize];
        stream.read_exact(&mut request).await?;
        let [key, version] = [0, 2].map(|at| i16::from_be_bytes([request[at], request[at + 1]]));
        seen.lock().push((key, version));
        stream.write_all(&script(key, version, request[4..8].try_into().unwrap())).await?;
    }
}

pub(crate) fn frame(id: [u8; 4], body: &[u8]) -> Vec<u8> {
    [&(body.len() as u32 + 4).to_be_bytes(), &id, body].concat()
}

/// Speaks only version 0 of ApiVersions, where it offers Metadata 12, and refuses others with a garbled list.
fn old_versions(version: i16, id: [u8; 4]) -> Vec<u8> {
    match version {
        0 => frame(id, &[0, 0, 0, 0, 0, 1, 0, 3, 0, 12, 0, 12]),
        _ => frame(id, &[0, 35, 2, 0, 18, 0, 0, 0, 2, 0]),
    }
}

#[deadline::test(start_paused = true)]
async fn an_unreadable_refusal_falls_back_to_version_zero_and_an_absurd_count_is_an_error() {
    let (error, delay, seen) = fail_to_connect(|key, version, id| match key {
        API_VERSIONS => old_versions(version, id),
        _ => frame(id, &[0, 0, 0, 0, 0, 0xff, 0xff, 0xff, 0xff, 0x07]),
    })
    .await;
    assert_eq!(seen[1..], [(API_VERSIONS, 0), (3, 12)]);
    assert_eq!((error.kind(), delay), (ErrorKind::Protocol, Duration::ZERO), "{error}");
}

#[deadline::test(start_paused = true)]
async fn a_reply_over_the_limit_fails_before_it_is_read() {
    let (error, delay, _) = fail_to_connect(|key, version, id| match key {
        API_VERSIONS => old_versions(version, id),
        _ => i32::MAX.to_be_bytes().to_vec(),
    })
    .await;
    assert_eq!((error.kind(), delay), (ErrorKind::TooLarge, Duration::ZERO));
    assert!(error.to_string().contains("max_reply_bytes"), "{error}");
}

#[deadline::test(start_paused = true)]
async fn another_protocol_is_recognised() {
    let cases: [(Script, _); 3] = [
        (|_, _, _| b"HTTP/1.1 400 Bad Request\r\n\r\n".to_vec(), "HTTP"),
        (|_, _, _| vec![0x15, 3, 3, 0, 2, 2, 80], "TLS"),
        (|_, _, _| vec![0xff; 8], "is it a Kafka port?"),
    ];
    for (script, words) in cases {
        let (error, delay, _) = fail_to_connect(script).await;
        assert!(error.to_string().contains(words) && delay.is_zero(), "{error} after {delay:?}");
    }
}

#[deadline::test(start_paused = true)]
async fn a_reply_to_another_request_is_never_taken() {
    let (error, ..) = fail_to_connect(|key, version, id| match key {
        API_VERSIONS => old_versions(version, id),
        _ => frame([9; 4], &[0; 16]),
    })
    .await;
    assert!(error.to_string().contains("matches no request"), "{error}");
}

#[deadline::test(start_paused = true)]
async fn a_broker_that_knows_no_brokers_is_asked_again_with_back_off() {
    let (error, _, seen) = fail_to_connect(|key, version, id| match key {
        API_VERSIONS => old_versions(version, id),
        _ => frame(id, &[0, 0, 0, 0, 0, 1, 0, 0xff, 0xff, 0xff, 0xff, 1, 0]),
    })
    .await;
    assert!(error.to_string().contains("knows of no brokers"), "{error}");
    let attempts = seen.iter().filter(|(key, _)| *key != API_VERSIONS).count();
    assert!((10..20).contains(&attempts), "{attempts} attempts in ten seconds");
}
