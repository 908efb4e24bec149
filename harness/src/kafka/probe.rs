//! Asks a broker who is alive, without a JVM and without the client under test.

use std::collections::BTreeMap;
use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use crate::BrokerId;

/// Metadata v4, which every version that we run accepts.
const REQUEST: &[u8] = &[
    0, 0, 0, 15, // length
    0, 3, 0, 4, // API key and version
    0, 0, 0, 0, // correlation id
    0, 0, // empty client id
    0, 0, 0, 0, // no topics
    0, // no auto-creation
];

/// The unfenced brokers and their addresses, as the broker at `address` knows them.
pub(super) fn live_brokers(address: &str) -> io::Result<BTreeMap<BrokerId, String>> {
    let mut socket = TcpStream::connect(address)?;
    socket.set_read_timeout(Some(Duration::from_secs(10)))?;
    socket.write_all(REQUEST)?;
    let length = int(&mut socket)?.unsigned_abs();
    let mut reply = Vec::new();
    socket.take(length.into()).read_to_end(&mut reply)?;

    let reply = &mut reply.as_slice();
    let (_correlation_id, _throttle) = (int(reply)?, int(reply)?);
    (0..int(reply)?)
        .map(|_| {
            let (id, host, port, _rack) =
                (int(reply)?, string(reply)?, int(reply)?, string(reply)?);
            Ok((id, format!("{host}:{port}")))
        })
        .collect()
}

fn int(input: &mut impl Read) -> io::Result<i32> {
    let mut bytes = [0; 4];
    input.read_exact(&mut bytes)?;
    Ok(i32::from_be_bytes(bytes))
}

/// Reads null as empty.
fn string(input: &mut impl Read) -> io::Result<String> {
    let mut length = [0; 2];
    input.read_exact(&mut length)?;
    io::read_to_string(input.take(i16::from_be_bytes(length).try_into().unwrap_or(0)))
}
