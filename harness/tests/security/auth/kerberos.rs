//! Kerberos's library reads the process's environment, so each test runs again in a process of its own.

use std::path::Path;
use std::process::Stdio;
use std::time::{Duration, Instant};
use std::{env, fs};

use anyhow::ensure;
use harness::{Builder, Kdc, REALM, Result};
use tidegate::properties::Properties;
use tidegate::{Client, Config, ErrorKind};
use tidegate_auth::kerberos::Kerberos;
use tokio::process::Command;

use super::super::fixture::{assert_names, connects, is_refused};
use super::{Broker, CONNECT_TIMEOUT, relay};

/// The life of a ticket that expires within a test, in seconds.
const BRIEF: u64 = 10;
const HOUR: u64 = 3600;

/// The broker ends each session after this, so records flow only while logins succeed.
const SESSION: Duration = Duration::from_secs(2);

/// The bootstrap address, the principal and its keytab, on a line each.
const CHILD_VARIABLE: &str = "TIDEGATE_KERBEROS_CLIENT";

pub(super) fn with_listener(broker: Builder, kdc: &Kdc) -> Result<Builder> {
    let keytab = kdc.add_principal("kafka/127.0.0.1", HOUR)?;
    let module = format!(
        "com.sun.security.auth.module.Krb5LoginModule required isInitiator=false useKeyTab=true storeKey=true \
         keyTab=\"{}\" principal=\"kafka/127.0.0.1@{REALM}\";",
        keytab.display()
    );
    Ok(broker
        .listener("KERBEROS", "SASL_PLAINTEXT")
        .property("listener.name.kerberos.sasl.enabled.mechanisms", "GSSAPI")
        .property("listener.name.kerberos.gssapi.sasl.jaas.config", module)
        .property("listener.name.kerberos.connections.max.reauth.ms", SESSION.as_millis())
        .property("sasl.kerberos.service.name", "kafka")
        .system_property("java.security.krb5.conf", kdc.config().display()))
}

#[deadline::test]
#[ignore = "needs Java and Kerberos"]
async fn a_keytab_outlasts_its_tickets() -> Result<()> {
    let log = in_child("a_keytab_outlasts_its_tickets", BRIEF, async |user| {
        user.relay_past_expiry(Kerberos::keytab(&user.keytab, &user.principal)).await
    });
    let Some(log) = log.await? else { return Ok(()) };
    let tickets = log.iter().filter(|line| line.contains("AS_REQ")).count();
    // Each serves several logins.
    assert!((2..=8).contains(&tickets), "{tickets} tickets");
    Ok(())
}

#[deadline::test]
#[ignore = "needs Java and Kerberos"]
async fn a_ticket_in_the_cache_is_renewed() -> Result<()> {
    let log = in_child("a_ticket_in_the_cache_is_renewed", BRIEF, async |user| {
        user.kinit(&["-r", "1h"]).await?;
        user.relay_past_expiry(Kerberos::ticket_cache()).await
    });
    let Some(log) = log.await? else { return Ok(()) };
    assert_eq!(log.iter().filter(|line| line.contains("AS_REQ")).count(), 1);
    Ok(())
}

#[deadline::test]
#[ignore = "needs Java and Kerberos"]
async fn an_expired_ticket_is_named_and_a_new_one_taken_up() -> Result<()> {
    let test = in_child("an_expired_ticket_is_named_and_a_new_one_taken_up", HOUR, async |user| {
        let config = user.config(Kerberos::ticket_cache());
        is_refused(config.clone(), ErrorKind::Authentication, "run kinit").await;
        user.kinit(&["-l", "3s"]).await?;
        let mut pace = tokio::time::interval(Duration::from_millis(500));
        while Command::new("klist").arg("-s").status().await?.success() {
            pace.tick().await;
        }
        assert_names(
            &Client::connect(config.clone()).await.unwrap_err(),
            ErrorKind::Authentication,
            "expired",
        );
        user.kinit(&[]).await?;
        connects(config).await
    });
    test.await.map(drop)
}

#[deadline::test]
#[ignore = "needs Java and Kerberos"]
async fn the_files_of_both_clients_log_in() -> Result<()> {
    let test = in_child("the_files_of_both_clients_log_in", HOUR, async |user| {
        let User { principal, keytab, .. } = user;
        let module = format!(
            "com.sun.security.auth.module.Krb5LoginModule required useKeyTab=true storeKey=true \
             keyTab=\"{keytab}\" principal=\"{principal}\""
        );
        let jaas_file = format!("{keytab}.jaas");
        fs::write(&jaas_file, format!("KafkaClient {{\n{module}\nserviceName=\"kafka\";\n}};"))?;
        for file in [
            format!("sasl.kerberos.service.name=kafka\nsasl.jaas.config={module};"),
            format!("java.security.auth.login.config={jaas_file}"),
            format!(
                "sasl.mechanisms=GSSAPI\nsasl.kerberos.keytab={keytab}\nsasl.kerberos.principal={principal}"
            ),
        ] {
            let _ = fs::remove_file(env::var("KRB5CCNAME")?);
            connects(user.load(&file)?).await?;
        }
        connects(user.load("sasl.jaas.config=a.Krb5LoginModule required useTicketCache=true;")?)
            .await?;
        let elsewhere =
            user.load("sasl.jaas.config=a.Krb5LoginModule required ticketCache=\"/other\";");
        assert!(elsewhere.unwrap_err().to_string().contains("KRB5CCNAME"));
        Ok(())
    });
    test.await.map(drop)
}

#[deadline::test]
#[ignore = "needs Java and Kerberos"]
async fn each_mistake_is_named_at_once_and_spares_the_cache() -> Result<()> {
    let test = in_child("each_mistake_is_named_at_once_and_spares_the_cache", HOUR, async |user| {
        let own = Kerberos::keytab(&user.keytab, &user.principal);
        for (kerberos, words) in [
            (Kerberos::keytab("/absent", &user.principal), "/absent"),
            (Kerberos::keytab(&user.keytab, "-V"), "-V@"),
            (own.service_name("other"), "other/127.0.0.1"),
            (Kerberos::keytab(&user.keytab, "another"), "another principal's ticket"),
        ] {
            is_refused(user.config(kerberos), ErrorKind::Authentication, words).await;
        }
        connects(user.config(Kerberos::ticket_cache())).await
    });
    test.await.map(drop)
}

#[deadline::test]
#[ignore = "needs Java and Kerberos"]
async fn the_principal_of_the_first_login_is_kept() -> Result<()> {
    if env::var(CHILD_VARIABLE).is_err() {
        Broker::shared().await?.kdc.add_principal("second", HOUR)?;
    }
    let test = in_child("the_principal_of_the_first_login_is_kept", HOUR, async |user| {
        let config = user.config(Kerberos::ticket_cache());
        user.kinit(&[]).await?;
        connects(config.clone()).await?;
        let keytab = Path::new(&user.keytab).with_file_name("second.keytab").display().to_string();
        User { bootstrap: String::new(), principal: "second".into(), keytab }.kinit(&[]).await?;
        is_refused(config, ErrorKind::Authentication, "no valid Kerberos ticket").await;
        Ok(())
    });
    test.await.map(drop)
}

struct User {
    bootstrap: String,
    principal: String,
    keytab: String,
}

impl User {
    fn config(&self, kerberos: Kerberos) -> Config {
        Config::new(&self.bootstrap).connect_timeout(CONNECT_TIMEOUT).sasl(kerberos.sasl())
    }

    fn load(&self, file: &str) -> tidegate::Result<Config> {
        let properties = Properties::new().logins(tidegate_auth::logins()).text(file);
        let config = properties.set("security.protocol", "SASL_PLAINTEXT").load()?.config();
        Ok(config.bootstrap(&self.bootstrap).connect_timeout(CONNECT_TIMEOUT))
    }

    async fn kinit(&self, options: &[&str]) -> Result<()> {
        let status = Command::new("kinit")
            .args(options)
            .args(["-k", "-t", &self.keytab, &self.principal])
            .status();
        ensure!(status.await?.success(), "kinit failed");
        Ok(())
    }

    async fn relay_past_expiry(&self, kerberos: Kerberos) -> Result<()> {
        let end = Instant::now() + Duration::from_secs(BRIEF) + 2 * SESSION;
        relay(self.config(kerberos), || Instant::now() > end).await.map(drop)
    }
}

/// Runs `body` in a child, as a new principal with an empty cache. In the parent it gives the tickets that the KDC
/// issued to that principal, as lines of its log.
async fn in_child(
    test: &str,
    ticket_seconds: u64,
    body: impl AsyncFnOnce(&User) -> Result<()>,
) -> Result<Option<Vec<String>>> {
    if let Ok(user) = env::var(CHILD_VARIABLE) {
        let [bootstrap, principal, keytab] =
            [0, 1, 2].map(|line| user.lines().nth(line).unwrap().to_owned());
        return body(&User { bootstrap, principal, keytab }).await.map(|()| None);
    }
    let Broker { kafka, kdc } = Broker::shared().await?;
    let name = harness::unique("user");
    let keytab = kdc.add_principal(&name, ticket_seconds)?;
    let (_, module) = module_path!().split_once("::").unwrap();
    let mut child = Command::new(env::current_exe()?);
    child
        .args(["--ignored", "--exact", &format!("{module}::{test}")])
        .env(
            CHILD_VARIABLE,
            format!("{}\n{name}@{REALM}\n{}", kafka.listener("KERBEROS")?, keytab.display()),
        )
        .env("KRB5_CONFIG", kdc.config())
        .env("KRB5CCNAME", keytab.with_extension("cache"));
    let output = child.stdin(Stdio::null()).kill_on_drop(true).output().await?;
    let printed = String::from_utf8_lossy(&output.stdout) + String::from_utf8_lossy(&output.stderr);
    ensure!(printed.contains("ok. 1 passed"), "{printed}");
    let log = kdc.log()?;
    Ok(Some(
        log.lines()
            .filter(|line| line.contains("ISSUE") && line.contains(&name))
            .map(Into::into)
            .collect(),
    ))
}
