//! Tests of requests and responses.

mod cases;
mod cross_check;
mod embedded;
mod fetch_splitter;
mod hostile;
mod replies;
mod requests;
mod walk;
