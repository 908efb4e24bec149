//! The `sasl.` keys.

use super::jaas::Jaas;
use super::oauth;
use super::table::{Names, PropertyTable};
use super::value::{self, Problem};
use crate::config::security::{Login, Mechanism, Sasl, ScramHash, Secret};

pub(super) const JAAS: Names = &["sasl.jaas.config"];
pub(super) const MECHANISM: Names = &["sasl.mechanism", "sasl.mechanisms"];
const USER: Names = &["sasl.username"];
const PASSWORD: Names = &["sasl.password"];

#[derive(Clone, Copy)]
enum MechanismKind {
    Password(Option<ScramHash>),
    Bearer,
}

/// MSK takes the credentials of `AWS_MSK_IAM` as a token too, on the same port.
const MECHANISMS: [(&str, MechanismKind); 5] = [
    ("PLAIN", MechanismKind::Password(None)),
    ("SCRAM-SHA-256", MechanismKind::Password(Some(ScramHash::Sha256))),
    ("SCRAM-SHA-512", MechanismKind::Password(Some(ScramHash::Sha512))),
    ("OAUTHBEARER", MechanismKind::Bearer),
    ("AWS_MSK_IAM", MechanismKind::Bearer),
];

pub(super) fn read(table: &mut PropertyTable, is_on: bool) -> Option<Sasl> {
    let kind = table.get(MECHANISM, mechanism_kind);
    let mut jaas = table.get(JAAS, Jaas::parse).unwrap_or_default();
    let user = table.get(USER, value::text).map(Secret::new);
    let password = table.get(PASSWORD, value::secret);
    if matches!(kind, Some(MechanismKind::Password(_))) {
        table.note_all_with_prefix("sasl.oauthbearer.", "the mechanism is not OAUTHBEARER");
    }
    let oauth = oauth::OAuthProperties::read(table);
    if !is_on {
        return None;
    }

    let sasl = match table.require(kind, MECHANISM, "security.protocol")? {
        MechanismKind::Password(hash) => with_password(table, &mut jaas, hash, user, password),
        MechanismKind::Bearer => {
            table.note(&["sasl.username", "sasl.password"], "the mechanism takes a token");
            oauth.into_sasl(table, &mut jaas)
        }
    };
    if let Some(problem) = jaas.leftover() {
        table.reject(JAAS, &problem);
    }
    sasl
}

fn mechanism_kind(name: &str) -> Result<MechanismKind, Problem> {
    if name.trim().eq_ignore_ascii_case("GSSAPI") {
        return Err("asks for Kerberos, which is not supported".into());
    }
    value::choice(&MECHANISMS)(name)
}

fn with_password(
    table: &mut PropertyTable,
    jaas: &mut Jaas,
    hash: Option<ScramHash>,
    user: Option<Secret>,
    password: Option<Secret>,
) -> Option<Sasl> {
    let user = user.or(jaas.take(&["username"]));
    let password = password.or(jaas.take(&["password"]));
    let token_auth = hash.and_then(|_| jaas.take(&["tokenauth"]));
    // Many files carry this from Kerberos.
    jaas.take(&["serviceName"]);

    let user = table.require(user, &["sasl.username", "sasl.jaas.config"], "the mechanism");
    let password = table.require(password, &["sasl.password", "sasl.jaas.config"], "the mechanism");
    let login = Login { user: user?.expose().clone(), password: password? };
    let mut sasl = Sasl::with(match hash {
        Some(hash) => Mechanism::Scram(hash, login),
        None => Mechanism::Plain(login),
    });
    sasl.extensions.extend(token_auth.map(|value| ("tokenauth".to_owned(), value)));
    Some(sasl)
}
