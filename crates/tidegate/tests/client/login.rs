//! A login in front of the test cluster, which asks for none.

use std::io;

use tidegate::Config;
use tidegate::security::Sasl;
use tidegate_testkit::{Api, Cluster, ClusterBuilder, Socket};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, DuplexStream};

const SASL_HANDSHAKE: u8 = 17;
const SASL_AUTHENTICATE: u8 = 36;

/// A cluster whose replies to ApiVersions have the simple layout that the proxy adds to.
pub(crate) fn cluster_builder() -> ClusterBuilder {
    Cluster::builder().max_version(Api::ApiVersions, 2).in_memory()
}

/// Reaches `cluster` through a proxy that accepts any login of one message.
pub(crate) fn config(cluster: &Cluster, sasl: Sasl) -> Config {
    let dial = cluster.dialer();
    Config::new(cluster.bootstrap()).sasl(sasl).dialer(move |host, port| {
        let dialling = dial(host, port);
        async move {
            let (near, far) = tokio::io::duplex(64 << 10);
            tokio::spawn(proxy(far, dialling.await?));
            Ok(near)
        }
    })
}

async fn proxy(mut client: DuplexStream, mut broker: Socket) -> io::Result<()> {
    loop {
        let request = read_frame(&mut client).await?;
        let correlation_id = &request[4..8];
        match request[1] {
            SASL_HANDSHAKE => write_frame(&mut client, &[correlation_id, &[0; 6]].concat()).await?,
            SASL_AUTHENTICATE => {
                write_frame(&mut client, &[correlation_id, &[0; 8]].concat()).await?;
                break;
            }
            _ => {
                write_frame(&mut broker, &request).await?;
                let mut versions = read_frame(&mut broker).await?;
                // After the correlation id and the error code come the count and the entries.
                versions[9] += 2;
                let entries = [0, SASL_HANDSHAKE, 0, 1, 0, 1, 0, SASL_AUTHENTICATE, 0, 0, 0, 0];
                versions.splice(10..10, entries);
                write_frame(&mut client, &versions).await?;
            }
        }
    }
    tokio::io::copy_bidirectional(&mut client, &mut broker).await?;
    Ok(())
}

async fn read_frame(stream: &mut (impl AsyncRead + Unpin)) -> io::Result<Vec<u8>> {
    let mut frame = vec![0; stream.read_u32().await? as usize];
    stream.read_exact(&mut frame).await?;
    Ok(frame)
}

async fn write_frame(stream: &mut (impl AsyncWrite + Unpin), frame: &[u8]) -> io::Result<()> {
    stream.write_u32(frame.len() as u32).await?;
    stream.write_all(frame).await
}
