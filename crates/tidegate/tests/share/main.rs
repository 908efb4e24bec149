//! Share groups on the test cluster, on a paused clock.

mod acks;
mod admin;
mod credit;
mod faults;
mod for_each;
mod locks;
mod stopping;
mod support;
