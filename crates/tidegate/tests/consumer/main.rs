//! Consumer groups on the test cluster, on a paused clock.

/// Makes a test of each function for each protocol, and gives it a [`support::Rig`].
macro_rules! under_both_protocols {
    ($($test:ident),+ $(,)?) => {$(
        mod $test {
            use tidegate::consumer::Protocol;

            #[deadline::test(start_paused = true)]
            async fn kip_848() -> anyhow::Result<()> {
                crate::support::run(Protocol::Consumer, super::$test).await
            }

            #[deadline::test(start_paused = true)]
            async fn classic() -> anyhow::Result<()> {
                crate::support::run(Protocol::Classic, super::$test).await
            }
        }
    )+};
}

mod acks;
#[path = "../common/callbacks.rs"]
mod callbacks;
mod chunks;
mod commits;
mod cost;
mod ends;
mod hand_over;
mod health;
mod joins;
mod keyed;
mod keyed_failures;
mod keyed_work;
mod member_faults;
mod member_static;
mod membership;
mod reentrancy;
mod refreshes;
mod settings;
mod shutdown;
mod stats;
mod subscribing;
mod support;
