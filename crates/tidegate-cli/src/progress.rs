//! Progress bars on standard error. They show only on a terminal, and only for long work.

use std::io::{self, Write};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use indicatif::{MultiProgress, ProgressBar, ProgressStyle};
use tokio::task::JoinHandle;

/// Work that ends sooner than this never shows a bar.
const DELAY: Duration = Duration::from_millis(500);
const REDRAW: Duration = Duration::from_millis(200);

static BARS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

/// Takes any bar off the screen while `print` runs.
pub(crate) fn suspend<T>(print: impl FnOnce() -> T) -> T {
    BARS.suspend(print)
}

/// A bar, which is cleared when this is dropped.
#[derive(Debug)]
pub(crate) struct Progress {
    bar: ProgressBar,
    counts: Arc<Counts>,
    drawing: Option<JoinHandle<()>>,
}

/// Kept apart from the bar, which would draw itself at a change.
#[derive(Debug, Default)]
struct Counts {
    done: AtomicU64,
    total: AtomicU64,
}

impl Progress {
    /// Counts bytes. Without a total there is no bar.
    pub(crate) fn bytes(total: Option<u64>) -> Self {
        Self::new(total, "{wide_bar} {bytes}/{total_bytes}  {bytes_per_sec}  {eta} left")
    }

    /// Counts records. Without a total there is no bar.
    pub(crate) fn records(total: Option<u64>) -> Self {
        Self::new(total, "{wide_bar} {human_pos}/{human_len} records  {eta} left")
    }

    fn new(total: Option<u64>, template: &str) -> Self {
        let style = ProgressStyle::with_template(template).expect("the templates are valid");
        let bar = ProgressBar::hidden().with_style(style);
        let counts = Arc::<Counts>::default();
        let drawing = total.filter(|_| !BARS.is_hidden()).map(|total| {
            counts.total.store(total, Relaxed);
            tokio::spawn(draw(bar.clone(), Arc::clone(&counts)))
        });
        Self { bar, counts, drawing }
    }

    #[inline]
    pub(crate) fn advance(&self, amount: usize) {
        if self.drawing.is_some() {
            self.counts.done.fetch_add(amount as u64, Relaxed);
        }
    }

    /// Corrects the total, for work whose size is learnt as it goes.
    pub(crate) fn set_remaining(&self, remaining: impl FnOnce() -> Option<u64>) {
        if self.drawing.is_some()
            && let Some(remaining) = remaining()
        {
            let Counts { done, total } = &*self.counts;
            total.store(done.load(Relaxed).saturating_add(remaining), Relaxed);
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if let Some(drawing) = &self.drawing {
            drawing.abort();
        }
        self.bar.finish_and_clear();
    }
}

async fn draw(bar: ProgressBar, counts: Arc<Counts>) {
    tokio::time::sleep(DELAY).await;
    let bar = BARS.add(bar);
    loop {
        bar.update(|state| {
            state.set_len(counts.total.load(Relaxed));
            state.set_pos(counts.done.load(Relaxed));
        });
        // At the right margin, the terminal's echo of Ctrl-C would start a new line and strand the bar.
        let _ = io::stderr().write_all(b"\r");
        tokio::time::sleep(REDRAW).await;
    }
}
