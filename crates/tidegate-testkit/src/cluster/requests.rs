//! What clients have sent.

use super::Cluster;
use crate::{Api, Request};

impl Cluster {
    /// How many requests of this API the brokers have started on.
    pub fn request_count(&self, api: Api) -> usize {
        self.shared.lock().request_log.counts.get(&api).copied().unwrap_or(0)
    }

    /// The [latest](crate::ClusterBuilder::request_log) requests, oldest first.
    #[doc(hidden)]
    pub fn requests(&self) -> Vec<Request> {
        self.shared.lock().request_log.latest.iter().cloned().collect()
    }

    /// The latest requests of one API, oldest first.
    #[doc(hidden)]
    pub fn requests_of(&self, api: Api) -> Vec<Request> {
        let state = self.shared.lock();
        state.request_log.latest.iter().filter(|request| request.api == api).cloned().collect()
    }

    /// The total size of the replies to this API.
    #[doc(hidden)]
    pub fn reply_bytes(&self, api: Api) -> usize {
        self.shared.lock().request_log.reply_bytes.get(&api).copied().unwrap_or(0)
    }

    /// Empties the request log, and zeroes [`request_count`](Self::request_count) and
    /// [`reply_bytes`](Self::reply_bytes).
    #[doc(hidden)]
    pub fn clear_requests(&self) {
        self.shared.lock().request_log = Default::default();
    }
}
