//! From an address to a byte stream.

use std::io;
use std::net::{IpAddr, SocketAddr, ToSocketAddrs};
use std::time::Duration;

use socket2::{SockRef, TcpKeepalive};
use tokio::net::TcpStream;
use tokio::time::timeout;

use super::{Connector, Peer};
use crate::config::{Address, Stream};
use crate::error::{Error, ErrorKind, Result};
use crate::runtime::{Blocking, catch_panic};

/// Well below the minutes after which firewalls forget a quiet connection.
const KEEPALIVE: Duration = Duration::from_secs(60);

pub(super) async fn dial(connector: &Connector, peer: &Peer) -> Result<Stream> {
    let Some(dialer) = &connector.config.dialer else { return tcp(connector, peer).await };
    // The call is inside the future, since the dialer may panic before it returns its own.
    let dialling = async { dialer.dial(&peer.address.host, peer.address.port).await };
    match catch_panic("the dialer", dialling).await {
        Ok(outcome) => outcome.map_err(|cause| connect_error(peer, cause)),
        Err(panic) => Err(panic.context(format!("cannot connect to {peer}")).at_broker(peer.id)),
    }
}

pub(super) async fn tcp(connector: &Connector, peer: &Peer) -> Result<Stream> {
    let addresses = resolve(connector, peer).await?;
    connect_to_any(&addresses, connector.config.connect_timeout)
        .await
        .map_err(|cause| connect_error(peer, cause))
}

fn connect_error(peer: &Peer, cause: io::Error) -> Error {
    peer.error(ErrorKind::Network, format!("cannot connect to {peer}")).caused_by(cause)
}

/// Looks the name up afresh for every connection, since brokers move.
async fn resolve(connector: &Connector, peer: &Peer) -> Result<Vec<SocketAddr>> {
    let Address { host, port } = peer.address.clone();
    if let Ok(ip) = host.parse::<IpAddr>() {
        return Ok(vec![SocketAddr::new(ip, port)]);
    }
    let found = connector
        .executor
        .blocking(Blocking::Lookup, move || (&*host, port).to_socket_addrs())
        .await?;
    found.map(Vec::from_iter).map_err(|cause| {
        peer.error(ErrorKind::Dns, format!("cannot resolve the host name of {peer}"))
            .caused_by(cause)
    })
}

/// Gives each address an equal share of the time, so that one that drops packets leaves time for the others.
async fn connect_to_any(addresses: &[SocketAddr], time: Duration) -> io::Result<Stream> {
    let mut last = io::Error::new(io::ErrorKind::NotFound, "its name has no address");
    for address in addresses {
        let share = time / u32::try_from(addresses.len()).unwrap_or(u32::MAX);
        match timeout(share, connect(address)).await {
            Ok(Ok(stream)) => return Ok(Box::new(stream)),
            Ok(Err(error)) => last = error,
            Err(elapsed) => last = elapsed.into(),
        }
    }
    Err(last)
}

async fn connect(address: &SocketAddr) -> io::Result<TcpStream> {
    let stream = TcpStream::connect(address).await?;
    stream.set_nodelay(true)?;
    SockRef::from(&stream).set_tcp_keepalive(&TcpKeepalive::new().with_time(KEEPALIVE))?;
    Ok(stream)
}

#[cfg(test)]
mod tests {
    use tokio::net::{TcpListener, TcpSocket};

    use super::*;

    #[deadline::test]
    async fn every_resolved_address_is_tried() {
        let refusing = TcpSocket::new_v4().unwrap();
        refusing.bind("127.0.0.1:0".parse().unwrap()).unwrap();
        let listening = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let addresses = [refusing.local_addr().unwrap(), listening.local_addr().unwrap()];

        assert!(connect_to_any(&addresses[..1], Duration::from_secs(10)).await.is_err());
        assert!(connect_to_any(&addresses, Duration::from_secs(10)).await.is_ok());
    }

    #[deadline::test]
    async fn sockets_use_keepalive_and_send_without_delay() {
        let listening = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let stream = connect(&listening.local_addr().unwrap()).await.unwrap();

        assert!(SockRef::from(&stream).keepalive().unwrap());
        assert!(stream.nodelay().unwrap());
    }
}
