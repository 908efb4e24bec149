//! Listening and dialling, over loopback or in memory.

mod connection;
mod link;
mod request;
mod socket;

use std::io;
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use tokio::net::{TcpListener, TcpStream};

pub(crate) use self::link::Link;
pub use self::socket::{Dial, Socket};
use crate::state::{Connection, Shared};

/// What an in-memory connection buffers in each direction, as a socket would.
const PIPE_BYTES: usize = 256 * 1024;
const FIRST_MEMORY_PORT: u16 = 9092;
/// Keeps a listener from spinning while the process is out of file descriptors.
const ACCEPT_BACKOFF: Duration = Duration::from_millis(50);

/// Puts a broker that is not listening on `port`, or on a free one if that is 0.
pub(crate) async fn listen(shared: &Arc<Shared>, id: i32, port: u16) -> io::Result<()> {
    let (in_memory, previous) = {
        let mut state = shared.lock();
        (state.settings.in_memory, state.brokers[id].listener.take())
    };
    if let Some(aborted) = previous {
        // Its port is free only once the task has been dropped.
        let _ = aborted.await;
    }
    let listener = if in_memory { None } else { Some(bind(id, port).await?) };
    let mut state = shared.lock();
    let port = match &listener {
        Some(listener) => listener.local_addr()?.port(),
        None if port != 0 => port,
        None => {
            let after = state.brokers.iter().map(|broker| broker.port.saturating_add(1));
            after.fold(FIRST_MEMORY_PORT, u16::max)
        }
    };
    let broker = &mut state.brokers[id];
    broker.port = port;
    broker.listening = true;
    broker.listener = listener.map(|socket| shared.spawn(accept(shared.clone(), id, socket)));
    Ok(())
}

async fn bind(id: i32, port: u16) -> io::Result<TcpListener> {
    TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await.map_err(|error| {
        io::Error::new(error.kind(), format!("broker {id} cannot listen on port {port}: {error}"))
    })
}

async fn accept(shared: Arc<Shared>, broker: i32, listener: TcpListener) {
    loop {
        match listener.accept().await {
            Ok((socket, _)) if socket.set_nodelay(true).is_ok() => {
                add_connection(&shared, broker, Socket::new(socket))
            }
            _ => tokio::time::sleep(ACCEPT_BACKOFF).await,
        }
    }
}

pub(crate) async fn dial(shared: Arc<Shared>, host: String, port: u16) -> io::Result<Socket> {
    let (in_memory, broker) = {
        let state = shared.lock();
        let mut listening = state.brokers.iter().filter(|broker| broker.listening);
        let broker = listening.find(|broker| broker.port == port && *broker.host == *host);
        (state.settings.in_memory, broker.map(|broker| broker.id))
    };
    let Some(broker) = broker else {
        let why = format!("connection refused: no broker listens at {host}:{port}");
        return Err(io::Error::new(io::ErrorKind::ConnectionRefused, why));
    };
    if in_memory {
        let (client_end, broker_end) = tokio::io::duplex(PIPE_BYTES);
        add_connection(&shared, broker, Socket::new(broker_end));
        return Ok(Socket::new(client_end));
    }
    let socket = TcpStream::connect((Ipv4Addr::LOCALHOST, port)).await?;
    socket.set_nodelay(true)?;
    Ok(Socket::new(socket))
}

fn add_connection(shared: &Arc<Shared>, broker: i32, socket: Socket) {
    shared.change(|state| {
        if !state.brokers[broker].listening {
            return;
        }
        state.ids.connection += 1;
        let id = state.ids.connection;
        let network = state.brokers[broker].network.clone();
        let link = state.brokers[broker].link.clone();
        let connection_task =
            connection::ConnectionTask { shared: shared.clone(), broker, id, network, link };
        let task = shared.spawn(connection_task.serve(socket)).abort_handle();
        state.connections.insert(id, Connection { broker, open: true, task });
    });
}
