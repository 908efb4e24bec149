//! A login in front of the test cluster, which asks for none.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tidegate::security::Sasl;
use tidegate::{Config, ErrorCode};
use tidegate_testkit::{Api, Cluster, ClusterBuilder, Socket};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, DuplexStream};
use tokio::time::{Instant, sleep};

pub(crate) const SASL_HANDSHAKE: u8 = 17;
pub(crate) const SASL_AUTHENTICATE: u8 = 36;

/// How long a refusal takes, as on Kafka.
pub(crate) const REFUSAL_DELAY: Duration = Duration::from_millis(100);

/// Which logins the proxy refuses, and when it has done so.
#[derive(Default)]
pub(crate) struct Logins {
    /// A request's key, and the code to answer it with.
    pub(crate) refusal: Mutex<Option<(u8, ErrorCode)>>,
    pub(crate) refused_at: Mutex<Vec<Instant>>,
}

/// A cluster whose replies to ApiVersions have the simple layout that the proxy adds to.
pub(crate) fn cluster_builder() -> ClusterBuilder {
    Cluster::builder().max_version(Api::ApiVersions, 2).in_memory()
}

/// Reaches `cluster` through a proxy that accepts any login of one message.
pub(crate) fn config(cluster: &Cluster, sasl: Sasl) -> Config {
    through_proxy(Config::new("").sasl(sasl), cluster, &Arc::default())
}

/// Reaches `cluster` through a proxy that refuses as `logins` says.
pub(crate) fn through_proxy(config: Config, cluster: &Cluster, logins: &Arc<Logins>) -> Config {
    let (dial, logins) = (cluster.dialer(), Arc::clone(logins));
    config.bootstrap(cluster.bootstrap()).dialer(move |host, port| {
        let (dialling, logins) = (dial(host, port), Arc::clone(&logins));
        async move {
            let (near, far) = tokio::io::duplex(64 << 10);
            tokio::spawn(proxy(far, dialling.await?, logins));
            Ok(near)
        }
    })
}

async fn proxy(
    mut client: DuplexStream,
    mut broker: Socket,
    logins: Arc<Logins>,
) -> io::Result<()> {
    loop {
        let request = read_frame(&mut client).await?;
        let correlation_id = &request[4..8];
        let refusal = *logins.refusal.lock();
        if let Some((key, code)) = refusal.filter(|(key, _)| *key == request[1]) {
            logins.refused_at.lock().push(Instant::now());
            sleep(REFUSAL_DELAY).await;
            let rest = vec![0; if key == SASL_HANDSHAKE { 4 } else { 6 }];
            let reply = [correlation_id, &code.get().to_be_bytes(), &rest].concat();
            return write_frame(&mut client, &reply).await;
        }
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
