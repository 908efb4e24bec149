//! What a handler has sent, for a caller that finishes its input only once that is stored.

use std::cell::RefCell;

use super::Delivery;

tokio::task_local! {
    static SENDS: RefCell<Sends>;
}

#[derive(Debug, Default)]
pub(crate) struct Sends {
    /// The deliveries that it dropped without learning their outcomes.
    pub(crate) unawaited: Vec<Delivery>,
    /// Whether one that it awaited ran into the delivery timeout, as they do in an outage.
    pub(crate) has_timed_out: bool,
}

impl Sends {
    /// Runs `handler`. What the tasks that it spawns send is not seen.
    pub(crate) async fn of<T>(handler: impl Future<Output = T>) -> (T, Self) {
        SENDS.scope(RefCell::default(), async { (handler.await, SENDS.with(RefCell::take)) }).await
    }

    /// Does nothing outside a handler.
    #[inline]
    pub(super) fn update<T>(change: impl FnOnce(&mut Self) -> T) -> Option<T> {
        SENDS.try_with(|sends| change(&mut sends.borrow_mut())).ok()
    }
}
