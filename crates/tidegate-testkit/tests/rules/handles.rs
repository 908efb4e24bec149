//! What users' programs may rely on, checked by the compiler.

use std::fmt::Debug;

use tidegate_testkit::{
    Api, Cluster, ClusterBuilder, Dial, Fault, Injected, Member, Record, Release, Socket, Topic,
};
use tokio::io::{AsyncRead, AsyncWrite};

const _: () = {
    const fn shared<T: Clone + Debug + Send + Sync + Unpin + 'static>() {}
    const fn stream<T: AsyncRead + AsyncWrite + Debug + Send + Sync + Unpin + 'static>() {}
    const fn future<T: Future + Debug + Send + Unpin + 'static>() {}

    shared::<(Cluster, ClusterBuilder, Topic, Release)>();
    shared::<(Api, Fault, Injected, Member, Record)>();
    stream::<Socket>();
    future::<Dial>();
};

#[deadline::test(start_paused = true)]
async fn every_future_and_the_dialer_can_be_spawned() {
    fn shared<T: Clone + Send + Sync + 'static>(value: T) -> T {
        value
    }

    let connections = tokio::spawn(async {
        let cluster = Cluster::builder().in_memory().start().await.unwrap();
        cluster.start_broker(1).await.unwrap();
        cluster.inject(Fault::cut()).hit(0).await;
        let address = cluster.address(1);
        let (host, port) = address.split_once(':').unwrap();
        let _socket = shared(cluster.dialer())(host.into(), port.parse().unwrap()).await.unwrap();
        cluster.until(|cluster| cluster.connection_count() > 0).await;
        cluster.connection_count()
    });
    assert_eq!(connections.await.unwrap(), 1);
}
