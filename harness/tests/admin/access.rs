//! What needs a cluster of its own: an authorizer, logins, and changes that affect every client.

use std::time::Duration;

use harness::{Api, Fault, Kafka, PrivateKafka, Proxy, Result};
use tidegate::admin::{
    Acl, AclFilter, AclOperation, AclResource, Admin, ConfigChange, ConfigResource, ConfigSource,
    NewScramCredential, NewTopic, Permission, QuotaChange, QuotaEntity, ResourceType,
    ScramMechanism,
};
use tidegate::security::Sasl;
use tidegate::stats::Event;
use tidegate::{Client, Config, ErrorCode, ErrorKind};
use tokio::sync::OnceCell;

use super::topics::configs;
use super::{eventually, old_versions};

const DELETE_ACLS: Api = Api(31);
const SCRAM: &str = "org.apache.kafka.common.security.scram.ScramLoginModule required;";

/// The first test to ask starts the cluster.
async fn connect() -> Result<(&'static PrivateKafka, Admin)> {
    static SHARED: OnceCell<PrivateKafka> = OnceCell::const_new();

    let cluster = Kafka::builder()
        .one_process()
        .listener("LOGIN", "SASL_PLAINTEXT")
        .property("sasl.enabled.mechanisms", "SCRAM-SHA-256,SCRAM-SHA-512")
        .property("listener.name.login.scram-sha-256.sasl.jaas.config", SCRAM)
        .property("listener.name.login.scram-sha-512.sasl.jaas.config", SCRAM)
        .property(
            "authorizer.class.name",
            "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        )
        .property("super.users", "User:ANONYMOUS");
    let kafka = SHARED.get_or_try_init(|| cluster.start_out_of_turn()).await?;
    Ok((kafka, Client::connect(kafka.bootstrap()).await?.admin()))
}

async fn log_in(kafka: &PrivateKafka, sasl: Sasl) -> Result<Option<Admin>> {
    match Client::connect(Config::new(kafka.listener("LOGIN")?).sasl(sasl)).await {
        Err(error) if error.kind() == ErrorKind::Authentication => Ok(None),
        connected => Ok(Some(connected?.admin())),
    }
}

#[deadline::test]
#[ignore = "needs Java"]
async fn a_new_user_logs_in_until_its_credential_is_deleted() -> Result<()> {
    let (kafka, admin) = connect().await?;
    let credentials = [
        NewScramCredential::new("guest", ScramMechanism::SHA_256, "first"),
        NewScramCredential::new("guest", ScramMechanism::SHA_512, "zwölf").iterations(5000),
    ];
    admin.set_scram_credentials(credentials).await.all()?;
    for sasl in [Sasl::scram_sha_256("guest", "first"), Sasl::scram_sha_512("guest", "zwölf")] {
        eventually(true, async || Ok(log_in(kafka, sasl.clone()).await?.is_some())).await?;
    }
    let listed = admin.list_scram_credentials().await?;
    assert_eq!(
        Vec::from_iter(listed.iter().filter(|c| c.user() == "guest").map(|c| (
            c.user(),
            c.mechanism(),
            c.iterations()
        ))),
        [("guest", ScramMechanism::SHA_256, 4096), ("guest", ScramMechanism::SHA_512, 5000)]
    );

    let credential = [("guest", ScramMechanism::SHA_256)];
    admin.delete_scram_credentials(credential).await.all()?;
    let login = Sasl::scram_sha_256("guest", "first");
    eventually(false, async || Ok(log_in(kafka, login.clone()).await?.is_some())).await?;
    let again = admin.delete_scram_credentials(credential).await.single().unwrap_err();
    assert_eq!(again.code(), Some(ErrorCode::RESOURCE_NOT_FOUND));
    Ok(())
}

#[deadline::test]
#[ignore = "needs Java"]
async fn acls_take_effect_and_are_filtered_and_deleted() -> Result<()> {
    let (kafka, admin) = connect().await?;
    let credential = NewScramCredential::new("app", ScramMechanism::SHA_256, "first");
    admin.set_scram_credentials([credential]).await.all()?;
    let user = async || log_in(kafka, Sasl::scram_sha_256("app", "first")).await;
    eventually(true, async || Ok(user().await?.is_some())).await?;

    acls_decide_each_item(&admin, &user().await?.unwrap()).await?;
    acls_are_filtered_and_deleted(kafka, &admin).await
}

/// In the order in which they are listed.
fn acls() -> [Acl; 4] {
    let allow = |operation, resource| Acl::allow("User:app", operation, resource);
    [
        allow(AclOperation::CREATE, AclResource::topic("app.").prefixed()),
        Acl::deny("User:app", AclOperation::ALL, AclResource::topic("app.secret")),
        allow(AclOperation::READ, AclResource::group("*")).with_host("127.0.0.1"),
        Acl::allow("User:other", AclOperation::DESCRIBE, AclResource::cluster()),
    ]
}

async fn acls_decide_each_item(admin: &Admin, user: &Admin) -> Result<()> {
    admin.create_acls(acls()).await.all()?;
    eventually(acls().to_vec(), async || Ok(admin.list_acls(AclFilter::all()).await?)).await?;
    let nameless = Acl::allow("app", AclOperation::READ, AclResource::topic("t"));
    let error = admin.create_acls([nameless]).await.single().unwrap_err();
    assert!(error.broker_text().is_some(), "{error}");

    let created = user.create_topics(["app.orders", "app.secret", "x"].map(NewTopic::new)).await;
    let kinds = Vec::from_iter(created.into_iter().map(|(_, r)| r.err().map(|e| e.kind())));
    assert_eq!(kinds, [None, Some(ErrorKind::Authorization), Some(ErrorKind::Authorization)]);
    let error = user.list_acls(AclFilter::all()).await.unwrap_err();
    assert_eq!(error.code(), Some(ErrorCode::CLUSTER_AUTHORIZATION_FAILED));
    Ok(())
}

async fn acls_are_filtered_and_deleted(kafka: &PrivateKafka, admin: &Admin) -> Result<()> {
    let (acls, all) = (acls(), AclFilter::all);
    for (filter, expected) in [
        (all().covering(ResourceType::TOPIC, "app.secret"), 0..2),
        (all().resource(AclResource::topic("app.secret")), 1..2),
        (all().resource(AclResource::topic("app.")), 0..0),
        (all().resource_type(ResourceType::GROUP), 2..3),
        (all().principal("User:app"), 0..3),
        (all().host("127.0.0.1"), 2..3),
        (all().operation(AclOperation::CREATE), 0..1),
        (all().permission(Permission::DENY), 1..2),
    ] {
        assert_eq!(admin.list_acls(filter.clone()).await?, acls[expected], "{filter:?}");
    }
    assert_eq!(admin.delete_acls([acls[0].clone()]).await.single()?, acls[..1]);
    assert_eq!(admin.delete_acls([acls[0].clone()]).await.single()?, []);

    let proxy = Proxy::new();
    proxy.inject(Fault::cut_reply().api(DELETE_ACLS).times(1));
    let cut_off = Client::connect(Config::new(kafka.bootstrap()).dialer(proxy.dialer())).await?;
    let error = cut_off.admin().delete_acls([all()]).await.single().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::OutcomeUnknown, "{error}");
    eventually(Vec::new(), async || Ok(admin.list_acls(all()).await?)).await
}

#[deadline::test]
#[ignore = "needs Java"]
async fn a_rewrite_never_drops_a_secret() -> Result<()> {
    const SECRET: &str = "listener.name.login.ssl.key.password";
    let (kafka, admin) = connect().await?;
    let (broker, defaults) = (ConfigResource::broker(1), ConfigResource::broker_defaults());
    let changes = [
        ConfigChange::new(broker.clone()).set(SECRET, "hidden"),
        ConfigChange::new(defaults.clone()).set("message.max.bytes", "2000000"),
    ];
    admin.alter_configs(changes).await.all()?;
    let shared = async || configs(&admin, &defaults, ConfigSource::BROKER_DEFAULTS).await;
    eventually(true, async || Ok(shared().await?.contains("message.max.bytes=2000000"))).await?;
    let own = async || configs(&admin, &broker, ConfigSource::BROKER).await;
    eventually(format!("{SECRET}=?"), own).await?;

    let change = ConfigChange::new(broker.clone()).set("message.max.bytes", "3000000");
    let old = old_versions::connect(kafka).await?;
    let error = old.alter_configs([change]).await.single().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unsupported);
    assert!(error.to_string().contains(SECRET), "{error}");
    Ok(())
}

#[deadline::test]
#[ignore = "needs Java"]
async fn a_mutation_quota_is_waited_out() -> Result<()> {
    let (kafka, admin) = connect().await?;
    let entity = QuotaEntity::new().client_id("hasty");
    admin
        .alter_quotas([QuotaChange::new(entity.clone()).set("controller_mutation_rate", 1.0)])
        .await
        .all()?;
    eventually(1, async || Ok(admin.list_quotas(entity.clone()).await?.len())).await?;

    // The quota allows a burst of eleven partitions, so whichever topic comes second is refused.
    let client = Client::connect(Config::new(kafka.bootstrap()).client_id("hasty")).await?;
    let mut events = client.events();
    let topics = ["first", "second"].map(|name| NewTopic::new(name).partitions(13));
    client.admin().create_topics(topics).await.all()?;
    let event = tokio::time::timeout(Duration::from_secs(10), events.recv()).await?;
    assert!(matches!(event, Some(Event::Throttled { .. })), "{event:?}");
    Ok(())
}
