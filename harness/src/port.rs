//! Ports for servers that run in other processes.

use std::fmt;
use std::net::{Ipv4Addr, TcpListener, UdpSocket};
use std::sync::Arc;

use anyhow::{Context, Result};

/// A TCP port on loopback that no other test takes, in any process, while a clone of this lives.
///
/// A broker needs seconds to bind its port, and frees it whenever a test stops it. So the reservation
/// is a socket on the UDP port of the same number.
#[derive(Clone, Debug)]
pub struct ReservedPort {
    number: u16,
    _reservation: Arc<UdpSocket>,
}

impl ReservedPort {
    /// Stays below the ephemeral range, so that no outgoing connection takes the port either.
    pub fn new() -> Result<Self> {
        (0..1000)
            .find_map(|_| Self::reserve(fastrand::u16(12_000..32_000)))
            .context("cannot find a free port on loopback")
    }

    fn reserve(number: u16) -> Option<Self> {
        let reservation = UdpSocket::bind((Ipv4Addr::LOCALHOST, number)).ok()?;
        TcpListener::bind((Ipv4Addr::LOCALHOST, number)).ok()?;
        Some(Self { number, _reservation: Arc::new(reservation) })
    }

    /// The port's number.
    pub fn number(&self) -> u16 {
        self.number
    }
}

impl fmt::Display for ReservedPort {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.number.fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_port_that_its_server_has_not_yet_bound_is_not_given_out_again() {
        let port = ReservedPort::new().unwrap();
        assert!(ReservedPort::reserve(port.number()).is_none());
    }
}
