//! The broker's rules and the test controls, checked request by request.

mod classic_groups;
mod cluster;
mod consumer_groups;
mod expiration;
mod faults;
mod fetch;
mod handles;
mod malformed;
mod produce;
mod support;
mod transactions;
mod versions;
