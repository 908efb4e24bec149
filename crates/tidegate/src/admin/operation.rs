//! The future that every method of [`Admin`] returns.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll};

use futures_util::future::BoxFuture;

use super::dispatch::{Dispatcher, Item};
use super::{Admin, Outcomes};
use crate::error::Result;

/// A call to [`Admin`], to be awaited. It borrows nothing, so it can be spawned.
///
/// Its timeout starts when it is first polled.
///
/// # Cancel safety
///
/// Dropping it ends the retries, but a change that has been sent may still take effect.
#[must_use = "an operation does nothing unless it is awaited"]
#[doc(alias = "KafkaFuture")]
pub struct Operation<T>(BoxFuture<'static, T>);

impl<T> Future for Operation<T> {
    type Output = T;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<T> {
        self.0.as_mut().poll(cx)
    }
}

impl<T> fmt::Debug for Operation<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Operation").finish_non_exhaustive()
    }
}

impl Admin {
    pub(super) fn dispatch_all<I: Item>(
        &self,
        items: impl IntoIterator<Item = I>,
    ) -> Operation<Outcomes<I::Key, I::Value>> {
        let items = Vec::from_iter(items);
        self.operation(|dispatcher| async move { dispatcher.dispatch_all(items).await })
    }

    pub(super) fn dispatch_one<I: Item>(&self, item: I) -> Operation<Result<I::Value>> {
        self.operation(|dispatcher| async move { dispatcher.dispatch_one(item).await })
    }

    pub(super) fn operation<F: Future + Send>(
        &self,
        work: impl FnOnce(Dispatcher) -> F + Send + 'static,
    ) -> Operation<F::Output> {
        let admin = self.clone();
        Operation(Box::pin(async move { work(Dispatcher::start(admin)).await }))
    }
}
