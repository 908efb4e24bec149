//! Consumer groups on Apache Kafka.

/// Runs each function under KIP-848 and under the classic protocol, cooperative and eager.
macro_rules! under_each_protocol {
    ($($test:ident),+) => {
        under_each_protocol!([kip_848: Consumer, cooperative: CooperativeSticky, eager: Range] $($test),+);
    };
    ($protocols:tt $($test:ident),+) => {
        $(under_each_protocol!(@one $protocols $test);)+
    };
    (@one [$($name:ident: $protocol:ident),+] $test:ident) => {
        mod $test {$(
            #[deadline::test]
            #[ignore = "needs Kafka"]
            async fn $name() -> harness::Result<()> {
                super::$test(harness::Protocol::$protocol).await
            }
        )+}
    };
}

mod changing;
mod crashes;
mod expiry;
mod features;
mod member_faults;
mod member_peers;
mod member_static;
mod peers;
mod rebalances;
mod support;
mod worker;
