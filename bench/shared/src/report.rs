use std::io::stdin;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

/// The line with which a client asks for the measurement to start.
pub const READY: &str = "ready";

/// Tells the runner that preparation is over, and waits until it has started measuring.
pub fn start() -> Result<()> {
    println!("{READY}");
    ensure!(stdin().read_line(&mut String::new())? > 0, "the runner has gone");
    Ok(())
}

/// What a client says that it did.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Report {
    /// Records received, or sent and acknowledged.
    pub records: u64,
    /// The total length of the values received.
    pub bytes: u64,
    /// Records that were shed because sending them would have had to wait.
    pub shed: u64,
    /// The fewest records that any one task handled.
    pub least_served: u64,
    /// Deliveries that a share group had made of the records before.
    pub earlier_deliveries: u64,
    pub p50_us: f64,
    pub p99_us: f64,
}

impl Report {
    pub fn sent(records: u64) -> Self {
        Self { records, ..Self::default() }
    }

    /// Counts one received record.
    #[inline]
    pub fn count(&mut self, value: Option<&[u8]>) {
        self.records += 1;
        self.bytes += value.map_or(0, <[u8]>::len) as u64;
    }

    /// Ends the measurement, and the process once the runner has read its figures. Closing the client is not measured.
    pub fn finish(self) -> Result<()> {
        println!("{}", serde_json::to_string(&self)?);
        stdin().read_line(&mut String::new())?;
        std::process::exit(0)
    }
}
