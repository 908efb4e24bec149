//! Logins for the testkit, which has none: a gate before each broker that takes SASL PLAIN.

use std::io;

use harness::{Api, Dialing, Stream};
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream};

use super::{PASSWORD, USER};

/// SaslHandshake up to version 1 and SaslAuthenticate at version 0, as ApiVersions lists them.
const VERSIONS: [[u8; 7]; 2] = [[0, 17, 0, 0, 0, 1, 0], [0, 36, 0, 0, 0, 0, 0]];
const SASL_AUTHENTICATION_FAILED: u8 = 58;

/// A dialer whose connections reach the broker only after a login.
pub(super) fn gate<F, S>(
    dial: impl Fn(String, u16) -> F + Send + Sync + 'static,
) -> impl Fn(String, u16) -> Dialing<DuplexStream> + Send + Sync + 'static
where
    F: Future<Output = io::Result<S>> + Send + 'static,
    S: Stream,
{
    move |host, port| {
        let dialing = dial(host, port);
        Box::pin(async move {
            let (near, far) = tokio::io::duplex(256 << 10);
            tokio::spawn(serve(far, dialing.await?));
            Ok(near)
        })
    }
}

/// As Kafka does, it hangs up after a refusal, and on any other request before a login.
async fn serve(mut client: DuplexStream, mut broker: impl Stream) -> io::Result<()> {
    loop {
        let request = read_frame(&mut client).await?;
        let Some(&[high, low, _, _, a, b, c, d]) = request.first_chunk() else { return Ok(()) };
        let reply = |body: &[u8]| [&[a, b, c, d], body].concat();
        match Api(i16::from_be_bytes([high, low])) {
            Api::API_VERSIONS => {
                write_frame(&mut broker, &request).await?;
                let versions = offer_logins(read_frame(&mut broker).await?);
                write_frame(&mut client, &versions).await?;
            }
            // No error, and no list of mechanisms.
            Api::SASL_HANDSHAKE => write_frame(&mut client, &reply(&[0; 6])).await?,
            Api::SASL_AUTHENTICATE => {
                let is_right = request.ends_with(format!("\0{USER}\0{PASSWORD}").as_bytes());
                let error = if is_right { 0 } else { SASL_AUTHENTICATION_FAILED };
                // The error, a null message and no bytes.
                write_frame(&mut client, &reply(&[0, error, 0xff, 0xff, 0, 0, 0, 0])).await?;
                if is_right {
                    tokio::io::copy_bidirectional(&mut client, &mut broker).await?;
                }
                return Ok(());
            }
            _ => return Ok(()),
        }
    }
}

/// A reply of version 3 or 4 has a correlation id, an error code and then the list, whose length
/// takes one byte.
fn offer_logins(mut reply: Vec<u8>) -> Vec<u8> {
    if let [_, _, _, _, 0, 0, length, ..] = &mut reply[..] {
        *length += VERSIONS.len() as u8;
        reply.splice(7..7, VERSIONS.concat());
    }
    reply
}

async fn read_frame(from: &mut impl Stream) -> io::Result<Vec<u8>> {
    let mut frame = vec![0; from.read_u32().await? as usize];
    from.read_exact(&mut frame).await?;
    Ok(frame)
}

async fn write_frame(to: &mut impl Stream, frame: &[u8]) -> io::Result<()> {
    to.write_all(&[&(frame.len() as u32).to_be_bytes(), frame].concat()).await
}
