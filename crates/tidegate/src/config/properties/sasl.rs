//! The `sasl.` keys.

use std::collections::BTreeSet;

use super::jaas::Jaas;
use super::login::{self, LoginProperties, LoginReader};
use super::oauth::{self, OAuthProperties};
use super::table::{Location, Names, PropertyTable};
use super::value;
use crate::config::security::{Login, Mechanism, Sasl, ScramHash, Secret};

pub(super) const MECHANISM: Names = &["sasl.mechanism", "sasl.mechanisms"];
pub(super) const JAAS: Names = &["sasl.jaas.config", JAAS_FILE[0]];
/// In Java this is a property of the JVM, and not of the client.
const JAAS_FILE: Names = &["java.security.auth.login.config"];
const USER: Names = &["sasl.username"];
const PASSWORD: Names = &["sasl.password"];
const KEYTAB: Names = &["sasl.kerberos.keytab"];

/// The keys that a [`LoginReader`] can ask for.
const LOGIN_KEYS: [Names; 13] = [
    USER,
    PASSWORD,
    KEYTAB,
    &["sasl.kerberos.principal"],
    &["sasl.kerberos.service.name"],
    &["sasl.login.callback.handler.class"],
    &["sasl.client.callback.handler.class"],
    &["sasl.oauthbearer.config"],
    oauth::CLIENT_ID,
    oauth::CLIENT_SECRET,
    oauth::ENDPOINT,
    oauth::METADATA_TYPE,
    oauth::SCOPE,
];

const GSSAPI: &str = "GSSAPI";

const NEEDS_KERBEROS: &str = "asks for Kerberos, which needs the `kerberos` feature of the command line, \
                              or of tidegate-auth with Properties::logins";

pub(super) fn read(
    table: &mut PropertyTable,
    is_on: bool,
    readers: &[LoginReader],
) -> Option<Sasl> {
    let stated = table.get(MECHANISM, |name| Ok(Secret::new(name.trim().to_ascii_uppercase())));
    let is_stated = stated.is_some();
    let mechanism: Secret = stated.unwrap_or_else(|| Secret::new(GSSAPI));
    if mechanism.expose() != GSSAPI {
        table.note_all_with_prefix("sasl.kerberos.", "Kerberos is not in use");
    }
    if password_hash(mechanism.expose()).is_some() {
        table.note_all_with_prefix("sasl.oauthbearer.", "the mechanism is not OAUTHBEARER");
    }
    let values =
        LOGIN_KEYS.iter().filter_map(|&names| Some((names, table.get(names, value::secret)?)));
    let values = values.collect();
    let mut login =
        LoginProperties { mechanism, jaas: Jaas::default(), values, used: BTreeSet::new() };
    let oauth = OAuthProperties::read(table, &login);
    login.jaas = read_jaas(table, &login, is_on);
    if !is_on {
        return None;
    }
    if !is_stated && !may_be_kerberos(&login) {
        return table.require(None, MECHANISM, "any login but Kerberos");
    }

    let sasl = match password_hash(login.mechanism()) {
        Some(hash) => with_password(table, &mut login, hash),
        None => match without_password(table, &mut login, oauth, readers) {
            Ok(sasl) => sasl,
            Err(problem) if is_stated => {
                table.reject(MECHANISM, &problem);
                return None;
            }
            Err(problem) => {
                let problem = format!("is missing, and so {problem}");
                table.add(MECHANISM[0], Err(problem), Location::default());
                return None;
            }
        },
    };
    if let Some(problem) = login.jaas.leftover() {
        table.reject(JAAS, &problem);
    }
    for names in LOGIN_KEYS.into_iter().filter(|names| !login.used.contains(names)) {
        let is_class = names.iter().any(|name| name.ends_with(".class"));
        table.note(
            names,
            if is_class {
                "classes cannot run here, and no login stands in for this one"
            } else {
                "this login does not use it"
            },
        );
    }
    if login.mechanism() == GSSAPI {
        table.note_all_with_prefix(
            "sasl.kerberos.",
            "tickets are renewed by the client's own rules",
        );
    }
    sasl
}

/// `None` for a mechanism that takes no password, and `Some(None)` for PLAIN.
fn password_hash(mechanism: &str) -> Option<Option<ScramHash>> {
    match mechanism {
        "PLAIN" => Some(None),
        "SCRAM-SHA-256" => Some(Some(ScramHash::Sha256)),
        "SCRAM-SHA-512" => Some(Some(ScramHash::Sha512)),
        _ => None,
    }
}

/// As in Java, a JAAS file serves only properties that have no login of their own.
fn read_jaas(table: &mut PropertyTable, login: &LoginProperties, is_on: bool) -> Jaas {
    let inline = table.get(&JAAS[..1], Jaas::parse);
    let own_keys = [USER, KEYTAB, oauth::CLIENT_ID];
    let metadata_type = login.value(oauth::METADATA_TYPE);
    let has_own = inline.is_some()
        || own_keys.iter().any(|names| login.value(names).is_some())
        || metadata_type.is_some_and(|name| !name.expose().trim().eq_ignore_ascii_case("none"));
    if is_on && !has_own {
        return table.get(JAAS_FILE, Jaas::read_file).unwrap_or_default();
    }
    table.get(JAAS_FILE, value::text);
    let reason = if is_on {
        "the properties have a login"
    } else {
        "security.protocol does not call for it"
    };
    table.note(JAAS_FILE, reason);
    inline.unwrap_or_default()
}

/// Kerberos is the default of both clients, but whoever gave another kind of login only forgot to name it.
fn may_be_kerberos(login: &LoginProperties) -> bool {
    let other_keys = [USER, PASSWORD, oauth::ENDPOINT];
    login.jaas.may_be_kerberos() && other_keys.iter().all(|names| login.value(names).is_none())
}

fn with_password(
    table: &mut PropertyTable,
    login: &mut LoginProperties,
    hash: Option<ScramHash>,
) -> Option<Sasl> {
    const BY: &str =
        "the mechanism, unless `java.security.auth.login.config` names a JAAS file with the login,";

    login.used.extend([USER, PASSWORD]);
    let user = login.value(USER).map(|user| Secret::new(user.expose().trim()));
    let user = user.or(login.jaas.take(&["username"]));
    let password = login.value(PASSWORD).or(login.jaas.take(&["password"]));
    let token_auth = hash.and_then(|_| login.jaas.take(&["tokenauth"]));
    // Many files carry this from Kerberos.
    login.jaas.take(&["serviceName"]);
    if table.is_rejected(JAAS) {
        return None;
    }

    let user = table.require(user, USER, BY);
    let password = table.require(password, PASSWORD, "the mechanism");
    let login = Login { user: user?.expose().clone(), password: password? };
    let mut sasl = Sasl::with(match hash {
        Some(hash) => Mechanism::Scram(hash, login),
        None => Mechanism::Plain(login),
    });
    sasl.extensions.extend(token_auth.map(|value| ("tokenauth".to_owned(), value)));
    Some(sasl)
}

/// An error is a problem of the mechanism's key.
fn without_password(
    table: &mut PropertyTable,
    login: &mut LoginProperties,
    oauth: OAuthProperties,
    readers: &[LoginReader],
) -> Result<Option<Sasl>, value::Problem> {
    let supplied = login::ask(readers, login)
        .map_err(|error| format!("asks for a login that cannot be set up: {error}"))?;
    match (supplied, login.mechanism()) {
        (Some(sasl), _) => Ok(Some(oauth.extend(table, login, sasl))),
        // MSK takes the credentials of `AWS_MSK_IAM` as a token too, on the same port.
        (None, "OAUTHBEARER" | "AWS_MSK_IAM") => Ok(oauth.into_sasl(table, login)),
        (None, GSSAPI) => Err(NEEDS_KERBEROS.into()),
        (None, _) => Err(
            "must be one of: PLAIN, SCRAM-SHA-256, SCRAM-SHA-512, OAUTHBEARER, AWS_MSK_IAM, GSSAPI"
                .into(),
        ),
    }
}
