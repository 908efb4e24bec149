//! librdkafka's `sasl.kerberos.` keys, and the options of Java's `Krb5LoginModule`.

use tidegate::properties::LoginProperties;
use tidegate::security::Sasl;

use super::{Kerberos, Keytab};
use crate::Result;
use crate::environment::Environment;

/// The client never prompts, always initiates and renews what it can, and the library reads `krb5.conf` each time.
const WITHOUT_EFFECT: [&str; 12] = [
    "clearPass",
    "client",
    "doNotPrompt",
    "isInitiator",
    "refreshKrb5Config",
    "renewTGT",
    "renewTicket",
    "storeKey",
    "storePass",
    "tryFirstPass",
    "useFirstPass",
    "useTicketCache",
];

pub(crate) fn read_properties(
    login: &mut LoginProperties,
    environment: &Environment,
) -> Result<Option<Sasl>> {
    if login.mechanism() != "GSSAPI" {
        return Ok(None);
    }
    let mut kerberos = read_options(login, environment)?;
    if let Some(name) = login.get("sasl.kerberos.service.name") {
        kerberos.service_name = name.trim().into();
    }
    // librdkafka uses its principal only to run kinit, and has this default.
    if let Some(path) = login.get("sasl.kerberos.keytab") {
        let principal = login.get("sasl.kerberos.principal").or(kerberos.principal);
        kerberos.principal = Some(principal.as_deref().map_or("kafkaclient", str::trim).into());
        kerberos.keytab = Some(Keytab::File(path.trim().into()));
    }
    Ok(Some(kerberos.sasl()))
}

fn read_options(login: &mut LoginProperties, environment: &Environment) -> Result<Kerberos> {
    for name in WITHOUT_EFFECT {
        login.take_option(name);
    }
    if let Some(cache) = login.take_option("ticketCache")
        && environment.get("KRB5CCNAME").map(without_scheme) != Some(without_scheme(&cache))
    {
        return Err("only the process's own ticket cache can be used; set KRB5CCNAME to the same as `ticketCache`".into());
    }
    let mut kerberos = Kerberos::ticket_cache();
    kerberos.service_name = login.take_option("serviceName").unwrap_or(kerberos.service_name);
    kerberos.principal = login.take_option("principal");
    let path = login.take_option("keyTab");
    if login.take_option("useKeyTab").is_some_and(|flag| flag.eq_ignore_ascii_case("true")) {
        if kerberos.principal.is_none() {
            return Err("`useKeyTab` needs the JAAS option `principal`".into());
        }
        kerberos.keytab =
            Some(path.map_or(Keytab::Default, |path| Keytab::File(without_scheme(&path).into())));
    }
    Ok(kerberos)
}

fn without_scheme(path: &str) -> &str {
    ["file://", "file:", "FILE:"]
        .iter()
        .find_map(|scheme| path.strip_prefix(scheme))
        .unwrap_or(path)
}
