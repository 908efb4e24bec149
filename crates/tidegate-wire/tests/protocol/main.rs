//! Tests of requests and responses.

mod cases;
mod cross_check;
mod embedded;
mod hostile;
mod replies;
mod requests;
mod sieve;
mod walk;
