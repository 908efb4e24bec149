//! Where batches are compressed and checksummed: in the driver if that is quick, and otherwise on the blocking pool.

use std::sync::Arc;

use parking_lot::Mutex;
use tidegate_wire::batch::{Compression, Compressor};

use super::machine::Job;
use super::shared::Shared;

/// Keeps codec contexts for reuse: as many as have been in use at once.
#[derive(Debug)]
pub(super) struct Sealer {
    how: Compression,
    idle: Mutex<Vec<Compressor>>,
}

impl Sealer {
    pub(super) fn new(how: Compression) -> Arc<Self> {
        Arc::new(Self { how, idle: Mutex::default() })
    }

    pub(super) fn seal(&self, mut errand: Errand) {
        let mut compressor = self.idle.lock().pop().unwrap_or_default();
        errand.job.iter_mut().for_each(|job| job.run(self.how, &mut compressor));
        self.idle.lock().push(compressor);
    }
}

/// A job that returns to its machine when it is dropped, so that its records end even if the runtime never runs it.
#[derive(Debug)]
pub(super) struct Errand {
    job: Option<Job>,
    shared: Arc<Shared>,
}

impl Errand {
    pub(super) fn new(job: Job, shared: &Arc<Shared>) -> Self {
        Self { job: Some(job), shared: Arc::clone(shared) }
    }
}

impl Drop for Errand {
    fn drop(&mut self) {
        if let Some(job) = self.job.take() {
            self.shared.update(|machine, now| machine.sealed(job, now));
        }
    }
}
