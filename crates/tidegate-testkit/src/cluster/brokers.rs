//! Controls over brokers and the network to them.

use std::io;
use std::time::Duration;

use super::Cluster;
use crate::state::State;
use crate::{api, net};

impl Cluster {
    /// A broker's `host:port`.
    ///
    /// # Panics
    /// If there is no such broker.
    #[track_caller]
    pub fn address(&self, broker: i32) -> String {
        self.check_broker(broker);
        let broker = &self.shared.lock().brokers[broker];
        format!("{}:{}", broker.host, broker.port)
    }

    /// Sets the round-trip time to a broker, on open connections too. Requests and replies each
    /// travel for half of it, and any number can be on their way at once.
    ///
    /// # Panics
    /// If there is no such broker.
    #[doc(alias("broker_round_trip_time", "rd_kafka_mock_broker_set_rtt"))]
    #[track_caller]
    pub fn set_latency(&self, broker: i32, round_trip: Duration) {
        self.change_broker(broker, |state| {
            state.brokers[broker].network.send_modify(|network| network.round_trip = round_trip);
        });
    }

    /// Sets the bytes a second that the link to a broker carries in each direction, on open
    /// connections too. All of the broker's connections share them. `None` is no limit, and zero
    /// counts as one.
    ///
    /// # Panics
    /// If there is no such broker.
    #[track_caller]
    pub fn set_bandwidth(&self, broker: i32, bytes_per_second: Option<u64>) {
        self.change_broker(broker, |state| {
            state.brokers[broker].link.set_bandwidth(bytes_per_second);
        });
    }

    /// Makes a broker stop reading and answering, parked fetches included. It still accepts
    /// connections, and still leads its partitions.
    ///
    /// # Panics
    /// If there is no such broker.
    #[track_caller]
    pub fn pause_broker(&self, broker: i32) {
        self.set_paused(broker, true);
    }

    /// Lets a paused broker go on, starting with the replies that it held and what was sent to it.
    ///
    /// # Panics
    /// If there is no such broker.
    #[track_caller]
    pub fn resume_broker(&self, broker: i32) {
        self.set_paused(broker, false);
    }

    /// Cuts a broker's connections. It accepts new ones.
    ///
    /// # Panics
    /// If there is no such broker.
    #[track_caller]
    pub fn disconnect_broker(&self, broker: i32) {
        self.change_broker(broker, |state| state.disconnect(broker));
    }

    /// Cuts a broker's connections and refuses new ones, while the cluster goes on naming it as
    /// leader and coordinator: a crash that nobody has noticed yet.
    ///
    /// # Panics
    /// If there is no such broker.
    #[track_caller]
    pub fn unplug_broker(&self, broker: i32) {
        self.change_broker(broker, |state| state.unplug(broker));
    }

    /// Stops a broker. It leaves the metadata, its coordinators move, and each partition that it
    /// led passes to a running replica or has no leader. No data is lost.
    ///
    /// # Panics
    /// If there is no such broker.
    #[doc(alias("broker_down", "RemoveNode", "shutdownBroker"))]
    #[track_caller]
    pub fn stop_broker(&self, broker: i32) {
        self.change_broker(broker, |state| {
            state.unplug(broker);
            state.brokers[broker].running = false;
            state.brokers[broker].sessions = Default::default();
            state.elect_leaders();
        });
    }

    /// Brings a stopped or unplugged broker back at its address. Partitions without a leader get
    /// one; the others keep theirs. A running broker is restarted, and a paused one stays paused.
    ///
    /// # Errors
    /// If something else has taken its port.
    ///
    /// # Panics
    /// If there is no such broker.
    ///
    /// # Cancel safety
    /// The broker stays down.
    #[doc(alias = "broker_up")]
    pub async fn start_broker(&self, broker: i32) -> io::Result<()> {
        let port = self.change_broker(broker, |state| state.brokers[broker].port);
        self.restart(broker, port).await
    }

    /// Like [`start_broker`](Self::start_broker), but on a new port.
    ///
    /// # Errors
    /// If no port is free.
    ///
    /// # Cancel safety
    /// The broker stays down.
    #[doc(hidden)]
    pub async fn start_broker_elsewhere(&self, broker: i32) -> io::Result<()> {
        self.restart(broker, 0).await
    }

    /// Makes a broker answer Metadata with the cluster as it is now, whatever changes later.
    #[doc(hidden)]
    #[track_caller]
    pub fn freeze_metadata(&self, broker: i32) {
        self.change_broker(broker, |state| {
            state.brokers[broker].frozen_metadata = Some(api::snapshot(state));
        });
    }

    /// Makes a broker's metadata current again.
    #[doc(hidden)]
    #[track_caller]
    pub fn thaw_metadata(&self, broker: i32) {
        self.change_broker(broker, |state| state.brokers[broker].frozen_metadata = None);
    }

    /// Makes a broker forget its fetch sessions.
    #[doc(hidden)]
    #[track_caller]
    pub fn evict_fetch_sessions(&self, broker: i32) {
        self.change_broker(broker, |state| state.brokers[broker].sessions = Default::default());
    }

    async fn restart(&self, broker: i32, port: u16) -> io::Result<()> {
        self.unplug_broker(broker);
        net::listen(&self.shared, broker, port).await?;
        self.change_broker(broker, |state| {
            state.brokers[broker].running = true;
            state.elect_leaders();
            state.expire_producers(|leader| leader == broker);
        });
        Ok(())
    }

    #[track_caller]
    fn set_paused(&self, broker: i32, paused: bool) {
        self.change_broker(broker, |state| {
            state.brokers[broker].network.send_modify(|network| network.paused = paused);
        });
    }

    #[track_caller]
    pub(super) fn change_broker<T>(&self, broker: i32, change: impl FnOnce(&mut State) -> T) -> T {
        self.check_broker(broker);
        self.shared.change(change)
    }

    #[track_caller]
    pub(super) fn check_broker(&self, broker: i32) {
        let count = self.shared.lock().settings.brokers;
        assert!((1..=count).contains(&broker), "no broker {broker}: ids run from 1 to {count}");
    }
}
