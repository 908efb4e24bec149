//! `-v` and `-vv`.

use std::io::Read;

use harness::Result;
use tempfile::NamedTempFile;
use tidegate::ErrorCode;
use tidegate_testkit::{Api, Fault, Record};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::spawn_blocking;

use crate::cluster;
use crate::support::{terminal, tidegate};

const DECISION: &str = " DEBUG ";
const REQUEST: &str = " TRACE ";

#[deadline::test]
async fn one_v_logs_decisions_and_two_log_requests_too() {
    for (flags, decisions, requests) in
        [("", false, false), ("-v", true, false), ("-vv", true, true)]
    {
        let (cluster, brokers) = cluster(1).await;
        cluster
            .inject(Fault::error(ErrorCode::NOT_ENOUGH_REPLICAS.get()).api(Api::Produce).times(1));
        let exited = tidegate(&brokers, &format!("produce -t t -K : {flags}"))
            .feed("private-key:private-value")
            .await;

        let log = &exited.stderr;
        let logged =
            |level, words| log.lines().any(|line| line.contains(level) && line.contains(words));
        assert_eq!(logged(DECISION, "NOT_ENOUGH_REPLICAS"), decisions, "{flags}: {log}");
        assert_eq!(logged(REQUEST, "Produce"), requests, "{flags}: {log}");
        assert!(!log.contains("private"), "{log}");
        assert_eq!(exited.text(), "");
    }
}

#[deadline::test]
async fn the_flag_goes_before_or_after_any_command_and_leaves_stdout_alone() {
    let (cluster, brokers) = cluster(1).await;
    cluster.append("t", 0, [Record::new("a")]);
    for (verbose, plain) in [
        ("-vv consume -t t -e", "consume -t t -e"),
        ("consume -t t -e -q --verbose --verbose", "consume -t t -e"),
        ("-vv topics list --json", "topics list --json"),
        ("topics -vv list", "topics list"),
        ("groups lag -vv", "groups lag"),
        ("doctor -vv", "doctor"),
    ] {
        let exited = tidegate(&brokers, verbose).run().await;
        exited.assert_exit(0, &[REQUEST]);
        assert_eq!(exited.text(), tidegate(&brokers, plain).run().await.text(), "{verbose}");
    }
}

#[deadline::test]
async fn a_log_line_never_shares_a_line_with_the_progress_bar() -> Result<()> {
    const ERASE_LINE: &str = "\x1b[2K";
    const BAR: &str = "0/1 records";

    let (cluster, brokers) = cluster(1).await;
    cluster.append("t", 0, [Record::new("a")]);
    let held = cluster.inject(Fault::hold().api(Api::Fetch));
    let (mut user, device) = terminal();
    let mut consume = tidegate(&brokers, "consume -t t -c 1 -vv");
    consume.0.stderr(device).env("TERM", "xterm");
    let consume = consume.spawn();

    // The fetch is answered, and logged, only once the bar is on the screen.
    let reading = spawn_blocking(move || {
        let mut screen = Vec::new();
        let mut buffer = [0; 4096];
        while let Ok(length @ 1..) = user.read(&mut buffer) {
            screen.extend_from_slice(&buffer[..length]);
            if String::from_utf8_lossy(&screen).contains(BAR) {
                held.release();
            }
        }
        screen
    });
    assert_eq!(consume.wait().await.text(), "a\n");

    let screen = String::from_utf8(reading.await?)?;
    let since_the_bar = &screen[screen.find(BAR).expect("there was no bar")..];
    let lines = since_the_bar.lines().filter(|line| line.contains(REQUEST));
    let visible = Vec::from_iter(lines.filter_map(|line| line.rsplit(ERASE_LINE).next()));
    assert!(!visible.is_empty() && !visible.concat().contains(BAR), "{screen:?}");
    Ok(())
}

#[deadline::test]
async fn a_login_is_logged_without_its_password_and_a_broker_cannot_forge_a_line() -> Result<()> {
    let file = NamedTempFile::new()?;
    let login = "security.protocol=SASL_PLAINTEXT\nsasl.mechanism=PLAIN\nsocket.connection.setup.timeout.ms=1000\n";
    for credentials in [
        "sasl.username=app\nsasl.password=hunter2\nssl.key.password=hunter2\n",
        r#"sasl.jaas.config=PlainLoginModule required username="app" password="hunter2";"#,
    ] {
        std::fs::write(&file, format!("{login}{credentials}"))?;
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let arguments = format!("cluster -vv -F {}", file.path().display());
        let command = tidegate(&listener.local_addr()?.to_string(), &arguments).spawn();
        let request = refuse_login(listener.accept().await?.0).await?;
        assert!(request.ends_with(b"\0app\0hunter2"), "{request:?}");

        let exited = command.wait().await;
        exited.assert_exit(1, &["SaslAuthenticate"]);
        let log = &exited.stderr;
        let as_numbers = format!("{:?}", b"hunter2").replace(['[', ']'], "");
        assert!(!log.contains("hunter2") && !log.contains(&as_numbers), "{log}");
        let (events, _) = log.split_once("\nerror: ").expect("the refusal was not reported");
        assert!(events.contains("forged") && !events.contains("\nforged"), "{log}");
    }
    Ok(())
}

/// Plays a broker that refuses every login, which the testkit does not ask for. Gives the
/// SaslAuthenticate request.
async fn refuse_login(mut socket: TcpStream) -> Result<Vec<u8>> {
    const SASL_HANDSHAKE: i16 = 17;
    const API_VERSIONS: i16 = 18;
    const SASL_AUTHENTICATE: i16 = 36;
    const MESSAGE: &[u8] = b"no\nforged";

    let encode =
        |fields: &[i16]| Vec::from_iter(fields.iter().flat_map(|field| field.to_be_bytes()));
    loop {
        let mut request = vec![0; socket.read_u32().await? as usize];
        socket.read_exact(&mut request).await?;
        let api = i16::from_be_bytes([request[0], request[1]]);
        let version = i16::from_be_bytes([request[2], request[3]]);
        let body = match api {
            API_VERSIONS => {
                let code = if version == 0 { 0 } else { ErrorCode::UNSUPPORTED_VERSION.get() };
                let apis =
                    [[SASL_HANDSHAKE, 0, 1], [API_VERSIONS, 0, 0], [SASL_AUTHENTICATE, 0, 0]];
                [encode(&[code, 0, apis.len() as i16]), encode(apis.as_flattened())].concat()
            }
            SASL_HANDSHAKE => encode(&[0, 0, 0]),
            _ => {
                let code = ErrorCode::SASL_AUTHENTICATION_FAILED.get();
                [&encode(&[code, MESSAGE.len() as i16]), MESSAGE, &encode(&[0, 0])].concat()
            }
        };
        let response = [&request[4..8], &body].concat();
        socket.write_u32(response.len() as u32).await?;
        socket.write_all(&response).await?;
        if api == SASL_AUTHENTICATE {
            return Ok(request);
        }
    }
}
