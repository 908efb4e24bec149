//! Turning a panic in the application's code into an error, so that it does not end one of the client's tasks.

use std::any::Any;
use std::panic::AssertUnwindSafe;

use futures_util::FutureExt;

use crate::error::{Error, ErrorKind, Result};

/// Awaits `future`. `what` names the code that it runs, as in "the dialer".
pub(crate) async fn catch_panic<T>(what: &str, future: impl Future<Output = T>) -> Result<T> {
    AssertUnwindSafe(future).catch_unwind().await.map_err(|payload| {
        let error = Error::new(ErrorKind::Handler, format!("{what} panicked"));
        match panic_message(&*payload) {
            Some(message) => error.caused_by(message),
            None => error,
        }
    })
}

fn panic_message(payload: &(dyn Any + Send)) -> Option<&str> {
    match payload.downcast_ref::<String>() {
        Some(message) => Some(message),
        None => payload.downcast_ref::<&str>().copied(),
    }
}
