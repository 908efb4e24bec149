//! Certificates as people make them with OpenSSL and keytool, and a listener that shows each.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::ensure;
use harness::{Builder, Result};
use tempfile::TempDir;
use tokio::process::Command;

pub(crate) const STORE_PASSWORD: &str = "for-store";

/// Where keys need not differ they are shared, since RSA's are slow to make.
///
/// Without extensions, OpenSSL before 3.2 writes version 1.
const OPENSSL: &str = "\
openssl genpkey -algorithm rsa -out rsa.key
openssl genpkey -algorithm rsa -pkeyopt rsa_keygen_bits:1024 -out weak.key
openssl genpkey -algorithm ec -pkeyopt ec_paramgen_curve:P-256 -out ec.key
openssl genpkey -algorithm ec -pkeyopt ec_paramgen_curve:P-521 -out p521.key
openssl genpkey -algorithm ec -pkeyopt ec_paramgen_curve:secp256k1 -out k1.key
openssl genpkey -algorithm ec -pkeyopt ec_paramgen_curve:P-256 -out other.key
openssl genpkey -algorithm ed25519 -out ed.key
openssl req -x509 -newkey rsa:2048 -nodes -keyout twin.key -subj /CN=home-ca -out twin.pem
openssl req -x509 -key ca.key -subj /CN=home-ca -addext nameConstraints=permitted;DNS:a.test -out narrow.pem
openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-521 -nodes -keyout ca521.key -subj /CN=ca521 -out ca521.pem
openssl req -x509 -key p521.key -subj /CN=ca521 -out twin521.pem
openssl req -x509 -key weak.key -subj /CN=weak-ca -out weak-ca.pem
openssl req -x509 -key ec.key -subj /CN=localhost NAMES -out self.pem
openssl req -x509 -key ec.key -subj /CN=localhost NAMES -out self-again.pem
openssl req -new -key rsa.key -subj /CN=broker NAMES -out rsa.csr
openssl req -new -key weak.key -subj /CN=broker NAMES -out weak.csr
openssl req -new -key p521.key -subj /CN=broker NAMES -out p521.csr
openssl req -new -key ec.key -subj /O=home/CN=localhost -out bare.csr
openssl req -new -key ec.key -subj /CN=*.kafka.test -addext keyUsage=digitalSignature -out common.csr
openssl req -new -key ec.key -subj /CN=user NAMES -addext extendedKeyUsage=clientAuth -out client.csr
openssl req -new -key ec.key -subj /CN=user -addext extendedKeyUsage=serverAuth -out server.csr
openssl req -new -key k1.key -subj /CN=user -out k1.csr
openssl req -new -key ed.key -subj /CN=user -out ed.csr
openssl req -new -key other.key -subj /CN=leaf NAMES -addext basicConstraints=CA:FALSE -out leaf.csr
openssl x509 -req -in leaf.csr -key other.key -copy_extensions copy -out leaf.pem
openssl x509 -req -in leaf.csr -key other.key -copy_extensions copy -days -1 -out leaf-expired.pem
SIGN -in rsa.csr -CA leaf.pem -CAkey other.key -out under-leaf.pem
SIGN -in rsa.csr -out good.pem
SIGN -in rsa.csr -sha1 -out sha1.pem
SIGN -in weak.csr -out weak.pem
SIGN -in bare.csr -out v1.pem
SIGN -in bare.csr -days -1 -out v1-expired.pem
SIGN -in common.csr -out common.pem
SIGN -in client.csr -out client.pem
SIGN -in server.csr -out server.pem
SIGN -in k1.csr -out k1.pem
SIGN -in ed.csr -out ed.pem
SIGN -in rsa.csr -CA weak-ca.pem -CAkey weak.key -out under-weak.pem
SIGN -in p521.csr -CA ca521.pem -CAkey ca521.key -out p521.pem
SIGN -in p521.csr -CA ca521.pem -CAkey ca521.key -sha512 -out p521-sha512.pem
openssl x509 -in ca.pem -trustout -out trusted.pem
openssl x509 -in ca.pem -addtrust serverAuth -setalias home -out for-servers.pem
openssl x509 -in ca.pem -addtrust emailProtection -out for-mail.pem
openssl x509 -in ca.pem -addreject serverAuth -out rejected.pem
openssl crl2pkcs7 -nocrl -certfile ca.pem -out ca.p7b
openssl crl2pkcs7 -nocrl -certfile ca.pem -outform der -out ca.p7c
openssl x509 -in good.pem -outform der -out good.der
openssl rsa -in rsa.key -traditional -outform der -out pkcs1.der
openssl ec -in p521.key -outform der -out sec1.der
openssl pkcs8 -topk8 -in rsa.key -nocrypt -outform der -out pkcs8.der
openssl pkcs8 -topk8 -in rsa.key -passout pass:for-key -outform der -out encrypted.der";

/// The steps of Kafka's tutorials, and then a store whose first key is a stranger's.
const KEYTOOL: &str = "\
keytool -genkeypair -keystore tutorial.jks -storetype jks -alias localhost -keyalg EC -dname CN=localhost -keypass for-store
keytool -certreq -keystore tutorial.jks -alias localhost -file tutorial.csr
SIGN -in tutorial.csr -copy_extensions none -out tutorial.pem
keytool -importcert -noprompt -keystore tutorial.jks -alias root -file ca.pem
keytool -importcert -keystore tutorial.jks -alias localhost -file tutorial.pem
cp tutorial.jks two.jks
keytool -genkeypair -keystore two.jks -alias a -keyalg EC -dname CN=stranger -keypass for-store
keytool -importkeystore -srckeystore two.jks -srcstorepass for-store -destkeystore two.p12";

const SELF_SIGNED: &str = "\
keytool -genkeypair -keystore own.jks -storetype jks -keyalg RSA -dname CN=localhost -keypass for-store
keytool -genkeypair -keystore stale.jks -storetype jks -keyalg EC -dname CN=localhost -keypass for-store -startdate -9d -validity 1
keytool -genkeypair -keystore dsa.jks -storetype jks -keyalg DSA -dname CN=localhost -keypass for-store";

/// A listener, its certificate and its key.
const PEM_LISTENERS: [(&str, &str, &str); 17] = [
    ("HOME", "good.pem", "rsa.key"),
    ("HOMEOLD", "good.pem", "rsa.key"),
    ("SELF", "self.pem", "ec.key"),
    ("LEAF", "leaf.pem", "other.key"),
    ("LEAFEXPIRED", "leaf-expired.pem", "other.key"),
    ("UNDERLEAF", "under-leaf.pem", "rsa.key"),
    ("P521", "p521.pem", "p521.key"),
    ("P521OLD", "p521-sha512.pem", "p521.key"),
    ("V1OLD", "v1.pem", "ec.key"),
    ("V1EXPIRED", "v1-expired.pem", "ec.key"),
    ("IMPOSTOR", "v1.pem", "other.key"),
    ("IMPOSTOROLD", "v1.pem", "other.key"),
    ("COMMON", "common.pem", "ec.key"),
    ("WEAK", "weak.pem", "weak.key"),
    ("UNDERWEAK", "under-weak.pem", "rsa.key"),
    ("SHA1", "sha1.pem", "rsa.key"),
    ("CLIENT", "client.pem", "ec.key"),
];

const JKS_LISTENERS: [&str; 4] = ["TUTORIAL", "OWN", "STALE", "DSA"];

/// A directory of all those files.
pub(crate) struct Workshop(TempDir);

impl Workshop {
    pub(crate) async fn open() -> Result<Self> {
        let directory = tempfile::tempdir()?;
        let here = directory.path();
        run(here, "openssl req -x509 -newkey rsa:2048 -nodes -keyout ca.key -subj /CN=home-ca -out ca.pem").await?;
        tokio::try_join!(run(here, OPENSSL), run(here, KEYTOOL), run(here, SELF_SIGNED))?;
        Ok(Self(directory))
    }

    /// Those whose names end in `OLD` speak only TLS 1.2, and those that begin with `HOME` need a client certificate.
    pub(crate) fn add_listeners(&self, mut broker: Builder) -> Result<Builder> {
        let read = |file| fs::read_to_string(self.0.path().join(file));
        let mut settings = Vec::new();
        for (name, chain, key) in PEM_LISTENERS {
            let both = self.0.path().join(format!("{name}.pem"));
            fs::write(&both, read(key)? + &read(chain)?)?;
            settings.push((name, "keystore.type", "PEM".to_owned()));
            settings.push((name, "keystore.location", both.display().to_string()));
            if name.ends_with("OLD") {
                settings.push((name, "enabled.protocols", "TLSv1.2".to_owned()));
            }
            if name.starts_with("HOME") {
                settings.push((name, "client.auth", "required".to_owned()));
                settings.push((name, "truststore.type", "PEM".to_owned()));
                settings.push((
                    name,
                    "truststore.certificates",
                    read("ca.pem")? + &read("ca521.pem")?,
                ));
            }
            broker = broker.listener(name, "SSL");
        }
        for name in JKS_LISTENERS {
            let store = self.0.path().join(format!("{}.jks", name.to_lowercase()));
            settings.push((name, "keystore.location", store.display().to_string()));
            settings.push((name, "keystore.password", STORE_PASSWORD.to_owned()));
            broker = broker.listener(name, "SSL");
        }
        Ok(settings.into_iter().fold(broker, |broker, (name, key, value)| {
            broker.property(&format!("listener.name.{}.ssl.{key}", name.to_lowercase()), value)
        }))
    }

    /// Copies the files to where they will be removed with the broker.
    pub(crate) fn move_to(self, directory: PathBuf) -> Result<()> {
        fs::create_dir(&directory)?;
        for entry in fs::read_dir(&self.0)? {
            let entry = entry?;
            fs::copy(entry.path(), directory.join(entry.file_name()))?;
        }
        Ok(())
    }
}

async fn run(directory: &Path, lines: &str) -> Result<()> {
    for line in lines.lines() {
        let line = line
            .replace("SIGN", "openssl x509 -req -CA ca.pem -CAkey ca.key -copy_extensions copy")
            .replace("NAMES", "-addext subjectAltName=DNS:localhost,IP:127.0.0.1");
        let words: Vec<_> = line.split_whitespace().collect();
        let mut command = Command::new(words[0]);
        command.args(&words[1..]).current_dir(directory);
        if words[0] == "keytool" {
            command.args([
                "-storepass",
                STORE_PASSWORD,
                "-J-XX:TieredStopAtLevel=1",
                "-J-XX:+UseSerialGC",
            ]);
        }
        let output = command.output().await?;
        ensure!(output.status.success(), "`{line}` failed: {output:?}");
    }
    Ok(())
}
