//! Progress bars on standard error. They show only on a terminal, and only for long work.

use std::sync::LazyLock;
use std::time::Duration;

use indicatif::{MultiProgress, ProgressBar, ProgressFinish, ProgressStyle};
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
    drawing: Option<JoinHandle<()>>,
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
        let bar = ProgressBar::hidden().with_style(style).with_finish(ProgressFinish::AndClear);
        let drawing = total.filter(|_| !BARS.is_hidden()).map(|total| {
            bar.set_length(total);
            tokio::spawn(draw(bar.clone()))
        });
        Self { bar, drawing }
    }

    #[inline]
    pub(crate) fn advance(&self, amount: usize) {
        if self.drawing.is_some() {
            self.bar.inc(amount as u64);
        }
    }

    /// Corrects the total, for work whose size is learnt as it goes.
    pub(crate) fn expect(&self, remaining: impl FnOnce() -> Option<u64>) {
        if let Some(remaining) = self.drawing.as_ref().and_then(|_| remaining()) {
            self.bar.set_length(self.bar.position().saturating_add(remaining));
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.drawing.iter().for_each(JoinHandle::abort);
        self.bar.finish_and_clear();
    }
}

async fn draw(bar: ProgressBar) {
    tokio::time::sleep(DELAY).await;
    let bar = BARS.add(bar);
    loop {
        bar.tick();
        tokio::time::sleep(REDRAW).await;
    }
}
