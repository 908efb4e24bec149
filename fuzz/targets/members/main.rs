//! What the members of a classic group say to each other, through every assignor.

#![no_main]

#[allow(dead_code, unused_imports)]
#[path = "../../../crates/tidegate/src"]
mod client {
    pub(crate) mod error;
    pub(crate) mod topic;
}
mod group;

use client::*;

mod config {
    #[derive(Clone, Copy, Debug)]
    pub(crate) enum Assignor {
        CooperativeSticky,
        Range,
        RoundRobin,
    }
}

libfuzzer_sys::fuzz_target!(|input: ([u8; 8], Vec<group::Sketch>, &[u8])| {
    let (sizes, sketches, raw) = input;
    group::check(sizes, &sketches, raw);
});
