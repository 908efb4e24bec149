//! MIT Kerberos's key distribution centre, on loopback.

use std::net::{Ipv4Addr, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::{env, fs};

use anyhow::{Result, ensure};
use tempfile::TempDir;

use crate::ReservedPort;
use crate::support::{output_of, wait_for};

/// The realm of every [`Kdc`].
pub const REALM: &str = "TIDEGATE.TEST";

/// The shell outlives us, and its input ends however we do.
const SUPERVISOR: &str = r#"krb5kdc -n & read -r _; kill $!; wait; rm -rf "$0""#;

/// A realm that ends when this is dropped, or else with this process. Its methods block.
#[derive(Debug)]
pub struct Kdc {
    directory: PathBuf,
    _supervisor: Child,
    _port: ReservedPort,
}

impl Kdc {
    /// Creates the realm, and waits until it answers.
    pub fn start() -> Result<Self> {
        let directory = TempDir::with_prefix("tidegate-kdc-")?;
        let port = ReservedPort::new()?;
        fs::write(directory.path().join("krb5.conf"), config(directory.path(), &port))?;
        output_of(command(directory.path(), "kdb5_util").args(["create", "-s", "-P", "master"]))?;

        let directory = directory.keep();
        let mut shell = command(&directory, "sh");
        shell.args(["-c", SUPERVISOR]).arg(&directory);
        let supervisor =
            shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
        wait_for("the KDC to start", || {
            Ok(TcpStream::connect((Ipv4Addr::LOCALHOST, port.number())).is_ok())
        })?;
        Ok(Self { directory, _supervisor: supervisor, _port: port })
    }

    /// The file for `KRB5_CONFIG`. It turns every look-up in the DNS off.
    pub fn config(&self) -> PathBuf {
        self.directory.join("krb5.conf")
    }

    /// Adds a principal whose tickets last for `seconds` and can be renewed for an hour. Gives its keytab.
    pub fn add_principal(&self, name: &str, seconds: u64) -> Result<PathBuf> {
        let keytab = self.directory.join(format!("{}.keytab", name.replace('/', "-")));
        let mut add = command(&self.directory, "kadmin.local");
        add.args([
            "addprinc",
            "-randkey",
            "+requires_preauth",
            "-maxrenewlife",
            "1h",
            "-maxlife",
            &format!("{seconds}s"),
            name,
        ]);
        output_of(&mut add)?;
        let printed = output_of(
            command(&self.directory, "kadmin.local").args(["ktadd", "-k"]).arg(&keytab).arg(name),
        )?;
        ensure!(keytab.exists(), "kadmin.local wrote no keytab: {printed}");
        Ok(keytab)
    }

    /// Everything that the KDC has logged.
    pub fn log(&self) -> Result<String> {
        Ok(fs::read_to_string(self.directory.join("kdc.log"))?)
    }
}

/// The KDC's programs are often in a directory that only root has on its path.
fn command(directory: &Path, program: &str) -> Command {
    let mut path = env::var_os("PATH").unwrap_or_default();
    path.push(":/usr/sbin");
    let mut command = Command::new(program);
    command.env("PATH", path).env("KRB5_CONFIG", directory.join("krb5.conf"));
    command.env("KRB5_KDC_PROFILE", "/dev/null");
    command
}

/// It is for the KDC and its clients alike. Only TCP is used, since the reservation holds the UDP port.
fn config(directory: &Path, port: &ReservedPort) -> String {
    let directory = directory.display();
    format!(
        r#"[libdefaults]
default_realm = {REALM}
dns_lookup_kdc = false
dns_lookup_realm = false
dns_canonicalize_hostname = false
rdns = false
qualify_shortname = ""
udp_preference_limit = 1

[realms]
{REALM} = {{
    kdc = 127.0.0.1:{port}
    kdc_listen = ""
    kdc_tcp_listen = 127.0.0.1:{port}
    database_name = {directory}/principals
    key_stash_file = {directory}/stash
    max_renewable_life = 1h
}}

[logging]
kdc = FILE:{directory}/kdc.log
admin_server = FILE:{directory}/admin.log
"#
    )
}
