//! Listeners that stand in for brokers, for clients that take no dialer.

use std::io;
use std::sync::Arc;

use tokio::net::{TcpListener, TcpStream};

use super::{Api, Shared};

pub(super) const HOST: &str = "127.0.0.1";

/// The port that stands in for a broker, opened on first use.
pub(super) fn port_for(shared: &Arc<Shared>, host: &str, port: u16) -> io::Result<u16> {
    let mut fronts = shared.fronts.lock();
    let broker = (host.to_owned(), port);
    if let Some(&front) = fronts.get(&broker) {
        return Ok(front);
    }
    let listener = std::net::TcpListener::bind((HOST, 0))?;
    listener.set_nonblocking(true)?;
    let front = listener.local_addr()?.port();
    let listener = TcpListener::from_std(listener)?;
    shared.spawn(None, accept(Arc::clone(shared), listener, broker.clone()));
    fronts.insert(broker, front);
    Ok(front)
}

async fn accept(shared: Arc<Shared>, listener: TcpListener, (host, port): (String, u16)) {
    while let Ok((client, _)) = listener.accept().await {
        let (task_shared, host) = (Arc::clone(&shared), host.clone());
        // A client that stops in mid-handshake must not hold up the next.
        shared.spawn(None, async move {
            // A failure drops the client's socket, which is how it learns that the broker is down.
            let _ = admit(&task_shared, client, host, port).await;
        });
    }
}

async fn admit(shared: &Arc<Shared>, client: TcpStream, host: String, port: u16) -> io::Result<()> {
    client.set_nodelay(true)?;
    let acceptor = shared.acceptor.lock().clone();
    match acceptor {
        Some(accept) => shared.connect(accept(client).await?, host, port, true).await,
        None => shared.connect(client, host, port, true).await,
    }
}

/// Replaces the loopback addresses of brokers in a reply with those of their stand-ins.
///
/// Every version of every reply gives an address as a string followed by a 32-bit port, and ours
/// take the same room, so searching for that needs no schema.
pub(super) fn rewrite_addresses(
    shared: &Arc<Shared>,
    api: Api,
    reply: &mut [u8],
) -> io::Result<()> {
    /// The host's length (plus one in the compact form), the host and the port.
    const ADDRESS: usize = 1 + HOST.len() + 4;
    /// A Fetch reply names new leaders after its records, which are not worth searching.
    const FETCH_TAIL: usize = 512;

    let start = match api {
        Api::METADATA | Api::FIND_COORDINATOR | Api::DESCRIBE_CLUSTER | Api::PRODUCE => 0,
        Api::FETCH | Api::SHARE_FETCH | Api::SHARE_ACKNOWLEDGE => {
            reply.len().saturating_sub(FETCH_TAIL)
        }
        _ => return Ok(()),
    };
    for at in start..reply.len().saturating_sub(ADDRESS - 1) {
        if let [9 | 10, host @ .., 0, 0, high, low] = &mut reply[at..at + ADDRESS]
            && let Some(name) = [HOST, "localhost"].iter().find(|name| name.as_bytes() == host)
        {
            [*high, *low] =
                port_for(shared, name, u16::from_be_bytes([*high, *low]))?.to_be_bytes();
            host.copy_from_slice(HOST.as_bytes());
        }
    }
    Ok(())
}
