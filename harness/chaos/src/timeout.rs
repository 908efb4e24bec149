//! Deadlines that a frozen process does not run into.

use std::time::Duration;

use tokio::time::sleep;

/// `None` if `work` does not end within `limit`. Time passes in steps of a second, so that a freeze
/// or a starved machine costs one step, however long it lasts.
pub(crate) async fn stepped_timeout<T>(
    limit: Duration,
    work: impl Future<Output = T>,
) -> Option<T> {
    let steps = async {
        for _ in 0..limit.as_secs() {
            sleep(Duration::from_secs(1)).await;
        }
    };
    tokio::select! {
        biased;
        output = work => Some(output),
        () = steps => None,
    }
}
