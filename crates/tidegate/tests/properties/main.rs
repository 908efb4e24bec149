//! Properties as the builders' defaults, and the manual's table of settings.

mod builders;
mod dialects;
mod logins;
mod manual;
mod protection;
mod spring;

use tidegate::properties::Properties;
use tidegate::{Client, Config, Start};
use tidegate_testkit::Cluster;

async fn cluster() -> Cluster {
    Cluster::builder().topic("t", 7).in_memory().start().await.unwrap()
}

fn config(cluster: &Cluster, properties: Properties) -> Config {
    properties.load().unwrap().config().bootstrap(cluster.bootstrap()).dialer(cluster.dialer())
}

/// The `Debug` output of what the manual calls `owner`, without the client's that a builder holds.
async fn settings(owner: &str, config: Config) -> Option<String> {
    let own = format!("{config:?}");
    let client = Client::connect(config).await.unwrap();
    let builder = match owner {
        "Config" => return Some(own),
        "Producer" => format!("{:?}", client.producer()),
        "Transactional" => format!("{:?}", client.transactional("id")),
        "Reader" => format!("{:?}", client.reader("t", Start::Earliest)),
        "Consumer" => format!("{:?}", client.consumer("g", ["t"], Start::Earliest)),
        _ => return None,
    };
    Some(builder.replace(&own, ""))
}

fn has_field(debug: &str, field: &str) -> bool {
    [",", " }"].iter().any(|end| debug.contains(&format!(" {field}{end}")))
}
