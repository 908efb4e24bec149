//! Runs the real binary.

use std::fs::File;
use std::process::{Output, Stdio};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};
use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, ChildStdin, ChildStdout, Command};
use tokio::time::timeout;

/// How long a test waits for the binary before it fails.
pub(crate) const TIMEOUT: Duration = Duration::from_secs(120);

/// The binary with these arguments, which are separated by spaces, and no brokers.
pub(crate) fn without_brokers(arguments: &str) -> Tidegate {
    let mut command = Command::new(env!("CARGO_BIN_EXE_tidegate"));
    command.args(arguments.split_whitespace()).env("COLUMNS", "80");
    for variable in ["TIDEGATE_BROKERS", "TIDEGATE_PROFILE", "TIDEGATE_REGISTRY"] {
        command.env_remove(variable);
    }
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
    Tidegate(command)
}

/// The binary with these arguments, and these brokers in its environment.
pub(crate) fn tidegate(brokers: &str, arguments: &str) -> Tidegate {
    let mut tidegate = without_brokers(arguments);
    tidegate.0.env("TIDEGATE_BROKERS", brokers);
    tidegate
}

/// A new pseudo-terminal: the side that a user has, and the device that a program is given.
pub(crate) fn terminal() -> (File, File) {
    let user = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY).unwrap();
    grantpt(&user).unwrap();
    unlockpt(&user).unwrap();
    let path = ptsname(&user, Vec::new()).unwrap();
    let device = File::options().read(true).write(true).open(path.to_str().unwrap()).unwrap();
    (File::from(user), device)
}

pub(crate) struct Tidegate(pub(crate) Command);

impl Tidegate {
    pub(crate) async fn run(self) -> Exited {
        self.feed("").await
    }

    pub(crate) async fn feed(self, input: impl AsRef<[u8]>) -> Exited {
        let mut running = self.spawn();
        let mut stdin = running.stdin.take().expect("it is piped");
        // A command that fails may leave its input unread.
        let writing = async move {
            let _ = stdin.write_all(input.as_ref()).await;
        };
        tokio::join!(running.wait(), writing).0
    }

    pub(crate) fn spawn(mut self) -> Running {
        let mut child = self.0.spawn().expect("the binary was built");
        Running {
            stdin: child.stdin.take(),
            stdout: child.stdout.take().map(BufReader::new),
            child,
        }
    }
}

pub(crate) struct Running {
    pub(crate) stdin: Option<ChildStdin>,
    pub(crate) stdout: Option<BufReader<ChildStdout>>,
    child: Child,
}

impl Running {
    pub(crate) async fn write(&mut self, input: impl AsRef<[u8]>) {
        self.stdin.as_mut().expect("it is open").write_all(input.as_ref()).await.unwrap();
    }

    /// The next line, with its newline. It is empty at the end.
    pub(crate) async fn line(&mut self) -> String {
        let mut line = String::new();
        let reading = self.stdout.as_mut().expect("it is open").read_line(&mut line);
        timeout(TIMEOUT, reading).await.expect("no line came").unwrap();
        line
    }

    pub(crate) fn signal(&self, signal: Signal) {
        let id = self.child.id().and_then(|id| Pid::from_raw(id.cast_signed()));
        kill_process(id.expect("it is running"), signal).unwrap();
    }

    /// Waits for it to exit, and takes the rest of its output. Its input stays as it is.
    pub(crate) async fn wait(self) -> Exited {
        let Self { stdin: _stdin, stdout: mut pipe, child } = self;
        let mut stdout = Vec::new();
        let reading = async {
            if let Some(pipe) = &mut pipe {
                pipe.read_to_end(&mut stdout).await.unwrap();
            }
        };
        let ending = timeout(TIMEOUT, async { tokio::join!(child.wait_with_output(), reading).0 });
        let Output { status, stderr, .. } = ending.await.expect("it did not exit").unwrap();
        Exited { code: status.code(), stdout, stderr: String::from_utf8(stderr).unwrap() }
    }
}

#[must_use = "its exit status has not been checked"]
pub(crate) struct Exited {
    pub(crate) code: Option<i32>,
    pub(crate) stdout: Vec<u8>,
    pub(crate) stderr: String,
}

impl Exited {
    /// Asserts success, and gives what was printed.
    #[track_caller]
    pub(crate) fn bytes(self) -> Vec<u8> {
        assert_eq!(self.code, Some(0), "{}", self.stderr);
        self.stdout
    }

    /// Asserts success, and gives what was printed.
    #[track_caller]
    pub(crate) fn text(self) -> String {
        String::from_utf8(self.bytes()).unwrap()
    }

    /// Asserts this exit status, and that standard error says each of these things.
    #[track_caller]
    pub(crate) fn assert_exit(&self, code: i32, phrases: &[&str]) {
        assert_eq!(self.code, Some(code), "{}", self.stderr);
        for phrase in phrases {
            assert!(self.stderr.contains(phrase), "no `{phrase}` in: {}", self.stderr);
        }
    }
}
