//! Where batches are compressed and checksummed: in the driver if that is quick, and otherwise on the blocking pool.

use std::sync::Arc;

use parking_lot::Mutex;
use tidegate_wire::batch::{Compression, Compressor};

use super::machine::SealJob;
use super::shared::Shared;

/// Codec contexts are outside the buffer, so a producer that has nothing to seal keeps only this many.
const KEPT_AT_REST: usize = 2;

/// Keeps codec contexts for reuse.
#[derive(Debug)]
pub(super) struct Sealer {
    compression: Compression,
    compressors: Mutex<Compressors>,
}

#[derive(Debug, Default)]
struct Compressors {
    idle: Vec<Compressor>,
    in_use: usize,
}

impl Compressors {
    fn take(&mut self) -> Compressor {
        self.in_use += 1;
        self.idle.pop().unwrap_or_default()
    }

    fn put(&mut self, compressor: Compressor) {
        self.idle.push(compressor);
        self.in_use -= 1;
        if self.in_use == 0 {
            self.idle.truncate(KEPT_AT_REST);
        }
    }
}

impl Sealer {
    pub(super) fn new(compression: Compression) -> Arc<Self> {
        Arc::new(Self { compression, compressors: Mutex::default() })
    }

    pub(super) fn seal(&self, mut guard: SealJobGuard) {
        let mut compressor = self.compressors.lock().take();
        if let Some(job) = &mut guard.job {
            job.run(self.compression, &mut compressor);
        }
        self.compressors.lock().put(compressor);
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
