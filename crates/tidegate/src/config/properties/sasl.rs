//! The `sasl.` keys.

use super::jaas::Jaas;
use super::oauth;
use super::sheet::{Names, Sheet};
use super::value::{self, Flaw};
use crate::config::security::{Login, Mechanism, Sasl, ScramHash, Secret};

pub(super) const JAAS: Names = &["sasl.jaas.config"];
pub(super) const MECHANISM: Names = &["sasl.mechanism", "sasl.mechanisms"];
const USER: Names = &["sasl.username"];
const PASSWORD: Names = &["sasl.password"];

#[derive(Clone, Copy)]
enum Kind {
    Password(Option<ScramHash>),
    Bearer,
}

/// MSK takes the credentials of `AWS_MSK_IAM` as a token too, on the same port.
const KINDS: [(&str, Kind); 5] = [
    ("PLAIN", Kind::Password(None)),
    ("SCRAM-SHA-256", Kind::Password(Some(ScramHash::Sha256))),
    ("SCRAM-SHA-512", Kind::Password(Some(ScramHash::Sha512))),
    ("OAUTHBEARER", Kind::Bearer),
    ("AWS_MSK_IAM", Kind::Bearer),
];

pub(super) fn read(sheet: &mut Sheet, is_on: bool) -> Option<Sasl> {
    let kind = sheet.get(MECHANISM, kind);
    let mut jaas = sheet.get(JAAS, Jaas::parse).unwrap_or_default();
    let login = (sheet.get(USER, value::text).map(Secret::new), sheet.get(PASSWORD, value::secret));
    if matches!(kind, Some(Kind::Password(_))) {
        sheet.set_aside("sasl.oauthbearer.", "the mechanism is not OAUTHBEARER");
    }
    let oauth = oauth::Keys::read(sheet);
    if !is_on {
        return None;
    }

    let sasl = match sheet.require(kind, MECHANISM, "security.protocol")? {
        Kind::Password(hash) => with_password(sheet, &mut jaas, hash, login),
        Kind::Bearer => {
            sheet.note(&["sasl.username", "sasl.password"], "the mechanism takes a token");
            oauth.into_sasl(sheet, &mut jaas)
        }
    };
    if let Some(flaw) = jaas.leftover() {
        sheet.reject(JAAS, &flaw);
    }
    sasl
}

fn kind(name: &str) -> Result<Kind, Flaw> {
    if name.trim().eq_ignore_ascii_case("GSSAPI") {
        return Err("asks for Kerberos, which is not supported".into());
    }
    value::choice(&KINDS)(name)
}

fn with_password(
    sheet: &mut Sheet,
    jaas: &mut Jaas,
    hash: Option<ScramHash>,
    (user, password): (Option<Secret>, Option<Secret>),
) -> Option<Sasl> {
    let (user, password) =
        (user.or(jaas.take(&["username"])), password.or(jaas.take(&["password"])));
    let delegated = hash.and_then(|_| jaas.take(&["tokenauth"]));
    // Many files carry this from Kerberos.
    jaas.take(&["serviceName"]);

    let user = sheet.require(user, &["sasl.username", "sasl.jaas.config"], "the mechanism");
    let password = sheet.require(password, &["sasl.password", "sasl.jaas.config"], "the mechanism");
    let login = Login { user: user?.expose().clone(), password: password? };
    let mut sasl = Sasl::with(match hash {
        Some(hash) => Mechanism::Scram(hash, login),
        None => Mechanism::Plain(login),
    });
    sasl.extensions.extend(delegated.map(|value| ("tokenauth".to_owned(), value)));
    Some(sasl)
}
