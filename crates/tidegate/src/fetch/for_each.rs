//! Runs a handler for each partition, as a task of its own.

use std::future::poll_fn;
use std::task::{Context, Poll};

use tokio::task::JoinSet;

use crate::error::{BoxError, Error, ErrorKind, Result};
use crate::runtime;
use crate::topic::TopicPartition;

/// Runs until `next` has ended and every task has too. The first error aborts the other tasks.
pub(crate) async fn for_each<P, F, Fut>(
    mut next: impl FnMut(&mut Context<'_>) -> Poll<Result<Option<(TopicPartition, P)>>>,
    mut handler: F,
) -> Result<()>
where
    F: FnMut(P) -> Fut,
    Fut: Future<Output = Result<(), BoxError>> + Send + 'static,
{
    let mut tasks = JoinSet::new();
    let mut has_more = true;
    loop {
        tokio::select! {
            item = poll_fn(&mut next), if has_more => match item? {
                Some((partition, item)) => {
                    let handling = handler(item);
                    tasks.spawn(async move { handling.await.map_err(|cause| handler_error(partition, cause)) });
                }
                None => has_more = false,
            },
            Some(ended) = tasks.join_next() => runtime::joined(ended)??,
            else => return Ok(()),
        }
    }
}

/// An error of the client's own, which a handler merely passed on, stays as it is.
fn handler_error(partition: TopicPartition, cause: BoxError) -> Error {
    match cause.downcast::<Error>() {
        Ok(error) => *error,
        Err(cause) => Error::new(ErrorKind::Handler, format!("the handler of {partition} failed"))
            .at_partition(partition)
            .caused_by(cause),
    }
}
