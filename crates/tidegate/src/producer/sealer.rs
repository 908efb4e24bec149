//! Where batches are compressed and checksummed: in the driver if that is quick, and otherwise on the blocking pool.

use std::sync::Arc;

use parking_lot::Mutex;
use tidegate_wire::batch::{Compression, Compressor};

use super::machine::SealJob;
use super::shared::Shared;

/// Keeps codec contexts for reuse: as many as have been in use at once.
#[derive(Debug)]
pub(super) struct Sealer {
    compression: Compression,
    idle: Mutex<Vec<Compressor>>,
}

impl Sealer {
    pub(super) fn new(compression: Compression) -> Arc<Self> {
        Arc::new(Self { compression, idle: Mutex::default() })
    }

    pub(super) fn seal(&self, mut guard: SealJobGuard) {
        let mut compressor = self.idle.lock().pop().unwrap_or_default();
        if let Some(job) = &mut guard.job {
            job.run(self.compression, &mut compressor);
        }
        self.idle.lock().push(compressor);
    }
}

/// A job that returns to its machine when it is dropped, so that its records end even if the runtime never runs it.
#[derive(Debug)]
pub(super) struct SealJobGuard {
    job: Option<SealJob>,
    shared: Arc<Shared>,
}

impl SealJobGuard {
    pub(super) fn new(job: SealJob, shared: &Arc<Shared>) -> Self {
        Self { job: Some(job), shared: Arc::clone(shared) }
    }
}

impl Drop for SealJobGuard {
    fn drop(&mut self) {
        if let Some(job) = self.job.take() {
            self.shared.update(|machine, now| machine.on_sealed(job, now));
        }
    }
}
