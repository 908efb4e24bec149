//! Sessions and tokens on a paused clock, against a peer that keeps Kafka's rules for them.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, SystemTime};

use bytes::BufMut;
use futures_util::future::try_join_all;
use parking_lot::Mutex;
use tidegate_wire::protocol::messages::heartbeat::HeartbeatRequest;
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream};
use tokio::time::{Instant, sleep};

use crate::config::security::{Sasl, Token};
use crate::config::{Address, Config};
use crate::error::{ErrorKind, Result};
use crate::net::{Call, Connection, Connector, Peer, Reply};
use crate::runtime::Executor;
use crate::stats::Registry;

const SECOND: Duration = Duration::from_secs(1);
const LIFETIME: Duration = Duration::from_secs(100);

/// The peer's pipe holds less than a reply, so a reply that is not read keeps it from its next request.
const PIPE: usize = 64;
const REPLY: usize = 8192;

#[deadline::test(start_paused = true)]
async fn pipelined_requests_survive_many_renewals_in_order() {
    let (broker, connection) = plain(LIFETIME).await;
    for _ in 0..100 {
        // These take nine seconds in all, which is less than the time that a renewal leaves to spare.
        try_join_all([0, 1, 2, 3, 3].map(|seconds| send(&connection, seconds, Call::new())))
            .await
            .unwrap();
    }
    assert_eq!(*broker.served.lock(), [0, 1, 2, 3, 3].repeat(100));
    assert!((10..=12).contains(&broker.logins.lock().len()), "{:?}", broker.logins.lock());
}

#[deadline::test(start_paused = true)]
async fn nothing_is_written_behind_a_long_poll_that_outlasts_the_session() {
    let (broker, connection) = plain(LIFETIME).await;
    let poll = send(&connection, 150, Call::new().parked_for(150 * SECOND));
    try_join_all([poll, send(&connection, 0, Call::new())]).await.unwrap();
    assert_eq!(broker.logins.lock().len(), 2);
}

#[deadline::test(start_paused = true)]
async fn a_request_behind_a_long_poll_that_ends_early_needs_no_renewal() {
    let (broker, connection) = plain(LIFETIME).await;
    let started = Instant::now();
    let poll = send(&connection, 1, Call::new().parked_for(150 * SECOND));
    try_join_all([poll, send(&connection, 0, Call::new())]).await.unwrap();
    assert_eq!((broker.logins.lock().len(), started.elapsed().as_secs()), (1, 1));
}

#[deadline::test(start_paused = true)]
async fn nothing_is_written_behind_a_reply_that_waits_for_room() {
    let (broker, connection) = plain(LIFETIME).await;
    let gate = Call::new().gate(|_| async {
        sleep(10 * LIFETIME).await;
        Vec::new()
    });
    try_join_all([send(&connection, 0, gate), send(&connection, 0, Call::new())]).await.unwrap();
    assert_eq!(broker.logins.lock().len(), 2);
}

#[deadline::test(start_paused = true)]
async fn an_idle_connection_renews_its_lapsed_session_only_when_it_is_used() {
    let (broker, connection) = plain(LIFETIME).await;
    sleep(LIFETIME + 50 * SECOND).await;
    assert_eq!(broker.logins.lock().len(), 1);
    send(&connection, 0, Call::new()).await.unwrap();
    assert_eq!(broker.logins.lock().len(), 2);
}

#[deadline::test(start_paused = true)]
async fn renewals_of_very_short_sessions_stay_a_second_apart() {
    let (broker, connection) = plain(SECOND / 5).await;
    for _ in 0..5 {
        sleep(SECOND / 4).await;
        send(&connection, 0, Call::new()).await.unwrap();
    }
    assert_eq!(broker.logins.lock().len(), 6);
}

#[deadline::test(start_paused = true)]
async fn a_refused_renewal_leaves_its_requests_to_a_new_connection() {
    let (sasl, _) = numbered_tokens(|_| true);
    let (broker, connector) = start(sasl, LIFETIME);
    let connection = open(&connector).await.unwrap();
    sleep(LIFETIME).await;

    *broker.refused.lock() = "token-2";
    let error = send(&connection, 0, Call::new()).await.unwrap_err();
    assert!(error.is_retriable() && error.is_unsent() && connection.is_closed(), "{error}");
    *broker.refused.lock() = "none";
    send(&open(&connector).await.unwrap(), 0, Call::new()).await.unwrap();
}

#[deadline::test(start_paused = true)]
async fn connections_share_a_token_and_replace_it_before_it_expires() {
    let (sasl, calls) = numbered_tokens(|_| true);
    let (broker, connector) = start(sasl.extension("pool", "p-1"), LIFETIME);
    let connections = try_join_all((0..300).map(|_| open(&connector))).await.unwrap();
    assert_eq!(calls.load(Ordering::Relaxed), 1);

    sleep(91 * SECOND).await;
    try_join_all(connections.iter().map(|connection| send(connection, 0, Call::new())))
        .await
        .unwrap();
    assert_eq!(calls.load(Ordering::Relaxed), 2);
    assert_eq!(
        broker.logins.lock()[300..],
        ["n,,\x01auth=Bearer token-2\x01pool=p-1\x01\x01"; 300]
    );
}

#[deadline::test(start_paused = true)]
async fn while_the_provider_fails_the_old_token_serves_until_it_expires() {
    let (sasl, calls) = numbered_tokens(|call| call == 1);
    let (_, connector) = start(sasl, LIFETIME);
    open(&connector).await.unwrap();
    sleep(90 * SECOND).await;
    try_join_all((0..10).map(|_| open(&connector))).await.unwrap();
    assert_eq!(calls.load(Ordering::Relaxed), 2);

    sleep(20 * SECOND).await;
    let error = open(&connector).await.unwrap_err();
    assert!(error.is_retriable() && error.to_string().contains("the vault is sealed"), "{error}");
}

#[deadline::test(start_paused = true)]
async fn a_refused_token_is_replaced_and_only_a_first_refusal_is_final_at_once() {
    let (sasl, calls) = numbered_tokens(|_| true);
    let (broker, connector) = start(sasl, LIFETIME);
    *broker.refused.lock() = "token-1";
    let error = open(&connector).await.unwrap_err();
    assert_eq!((error.kind(), error.is_retriable()), (ErrorKind::Authentication, false));
    open(&connector).await.unwrap();

    *broker.refused.lock() = "token";
    for fetched in [2, 3, 4] {
        let error = open(&connector).await.unwrap_err();
        assert_eq!((error.kind(), error.is_retriable()), (ErrorKind::Authentication, true));
        assert_eq!(calls.load(Ordering::Relaxed), fetched);
    }
}

/// Tokens that last as long as a session, from a provider whose calls succeed as `works` says.
fn numbered_tokens(works: fn(usize) -> bool) -> (Sasl, Arc<AtomicUsize>) {
    let calls = Arc::new(AtomicUsize::new(0));
    let counter = Arc::clone(&calls);
    let sasl = Sasl::oauth_bearer(move || {
        let call = counter.fetch_add(1, Ordering::Relaxed) + 1;
        async move {
            sleep(SECOND / 10).await;
            let token = Token::new(format!("token-{call}"), SystemTime::now() + LIFETIME);
            works(call).then_some(token).ok_or("the vault is sealed".into())
        }
    });
    (sasl, calls)
}

async fn plain(lifetime: Duration) -> (Arc<Broker>, Connection) {
    let (broker, connector) = start(Sasl::plain("user", "password"), lifetime);
    (broker, open(&connector).await.unwrap())
}

fn start(sasl: Sasl, lifetime: Duration) -> (Arc<Broker>, Connector) {
    let broker = Arc::new(Broker {
        lifetime,
        refused: Mutex::new("none"),
        logins: Mutex::default(),
        served: Mutex::default(),
    });
    let dialled = Arc::clone(&broker);
    let config = Config::new("unused").sasl(sasl).dialer(move |_, _| {
        let (near, far) = tokio::io::duplex(PIPE);
        tokio::spawn(Arc::clone(&dialled).serve(far));
        async { Ok(near) }
    });
    let executor = Arc::new(Executor::new(&config).unwrap());
    (broker, Connector::new(config, executor, Arc::new(Registry::new())))
}

async fn open(connector: &Connector) -> Result<Connection> {
    connector.open(Peer { id: None, address: Address::advertised("scripted", 1).unwrap() }).await
}

/// A request that the peer takes this long to answer.
fn send(connection: &Connection, seconds: i32, call: Call) -> Reply<HeartbeatRequest> {
    connection.send(&HeartbeatRequest { generation_id: seconds, ..Default::default() }, call)
}

struct Broker {
    lifetime: Duration,
    /// A login that holds this text is refused.
    refused: Mutex<&'static str>,
    logins: Mutex<Vec<String>>,
    served: Mutex<Vec<u8>>,
}

impl Broker {
    /// Hangs up on a request after the session's end, and on renewals less than a second apart.
    async fn serve(self: Arc<Self>, mut stream: DuplexStream) -> io::Result<()> {
        let (mut ends, mut renewed) = (None, None::<Instant>);
        loop {
            let mut request = vec![0; stream.read_u32().await? as usize];
            stream.read_exact(&mut request).await?;
            let (key, version, body) =
                (request[1], request[3], &request[10 + usize::from(request[9])..]);
            let (now, mut reply) = (Instant::now(), request[4..8].to_vec());
            match key {
                18 if version > 0 => reply.extend([0, 35, 0, 0, 0, 0]),
                18 => reply.extend([0, 0, 0, 0, 0, 2, 0, 12, 0, 0, 0, 0, 0, 36, 0, 1, 0, 1]),
                17 if renewed.is_some_and(|last| now - last < SECOND) => return Ok(()),
                17 => {
                    renewed = ends.and(Some(now));
                    reply.extend([0; 6]);
                }
                36 => {
                    ends = Some(now + self.lifetime);
                    self.log_in(String::from_utf8_lossy(&body[4..]).into(), &mut reply);
                }
                _ if ends.is_none_or(|ends| ends < now) => return Ok(()),
                _ => {
                    self.served.lock().push(body[5]);
                    sleep(SECOND * body[5].into()).await;
                    reply.resize(REPLY, 0);
                }
            }
            stream.write_u32(reply.len() as u32).await?;
            stream.write_all(&reply).await?;
        }
    }

    fn log_in(&self, message: String, reply: &mut Vec<u8>) {
        reply.put_i16(if message.contains(*self.refused.lock()) { 58 } else { 0 });
        reply.extend([0; 6]);
        reply.put_u64(self.lifetime.as_millis() as u64);
        self.logins.lock().push(message);
    }
}
