//! A broker with a failed disk, which the testkit cannot be.

use std::io;

use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use super::{json, pick_each, text};

const METADATA: i16 = 3;
const API_VERSIONS: i16 = 18;
const DESCRIBE_LOG_DIRS: i16 = 35;
const UNSUPPORTED_VERSION: i16 = 35;
const KAFKA_STORAGE_ERROR: i16 = 56;

#[deadline::test]
async fn what_an_offline_directory_holds_is_unknown_and_an_empty_one_holds_nothing() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let brokers = listener.local_addr().unwrap().to_string();
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            tokio::spawn(serve(stream));
        }
    });

    assert_eq!(
        pick_each(&json(&brokers, "log-dirs list").await, "path offline replicas bytes"),
        json!([["/a", false, 0, 0], ["/b", true, null, null]])
    );
    let table = text(&brokers, "log-dirs list").await;
    let row = Vec::from_iter(table.lines().last().unwrap().split_whitespace());
    assert_eq!(row, ["1", "-", "-", "-", "-", "/b", "offline"]);
}

async fn serve(mut stream: TcpStream) -> io::Result<()> {
    let port = stream.local_addr()?.port();
    loop {
        let mut request = vec![0; stream.read_u32().await? as usize];
        stream.read_exact(&mut request).await?;
        let [api, version] = [0, 2].map(|at| i16::from_be_bytes([request[at], request[at + 1]]));
        let frame = [&request[4..8], &reply(api, version, port)].concat();
        stream.write_all(&[int(frame.len() as i32), frame].concat()).await?;
    }
}

fn reply(api: i16, version: i16, port: u16) -> Vec<u8> {
    let (throttle, null, empty) = (int(0), short(-1), int(0));
    match api {
        API_VERSIONS => {
            let error = if version == 0 { 0 } else { UNSUPPORTED_VERSION };
            let ranges = [[API_VERSIONS, 0, 0], [METADATA, 7, 7], [DESCRIBE_LOG_DIRS, 1, 1]];
            [short(error), array(ranges.map(|range| range.map(short).concat()))].concat()
        }
        METADATA => {
            let broker = [int(1), string("127.0.0.1"), int(port.into()), null].concat();
            [throttle, array([broker]), string("cluster"), int(1), empty].concat()
        }
        _ => {
            let directories = [(0, "/a"), (KAFKA_STORAGE_ERROR, "/b")]
                .map(|(error, path)| [short(error), string(path), empty.clone()].concat());
            [throttle, array(directories)].concat()
        }
    }
}

fn short(number: i16) -> Vec<u8> {
    number.to_be_bytes().into()
}

fn int(number: i32) -> Vec<u8> {
    number.to_be_bytes().into()
}

fn string(text: &str) -> Vec<u8> {
    [short(text.len() as i16), text.into()].concat()
}

fn array<const N: usize>(items: [Vec<u8>; N]) -> Vec<u8> {
    [int(N as i32), items.concat()].concat()
}
