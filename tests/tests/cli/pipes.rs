//! Pipes that are slow, idle or closed. Input stays open, so a command that waits for it hangs.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdin, ChildStdout};
use std::sync::mpsc;
use std::time::Duration;

use crate::cli::run::{Cli, Ended, server_with_filter, spawn};

/// Turns a hang into a failure.
fn promptly<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    let (sender, result) = mpsc::channel();
    std::thread::spawn(move || sender.send(work()));
    result
        .recv_timeout(Duration::from_secs(120))
        .expect("the command hangs, or its answer is wrong")
}

struct Session {
    child: Child,
    stdin: ChildStdin,
    stdout: BufReader<ChildStdout>,
}

impl Session {
    fn new(mut child: Child) -> Self {
        let stdin = child.stdin.take().unwrap();
        let stdout = child.stdout.take().unwrap();
        Self { child, stdin, stdout: BufReader::new(stdout) }
    }

    /// Writes, and expects a line in return.
    fn exchange(mut self, input: &'static [u8], expected: &'static str) -> Self {
        promptly(move || {
            self.stdin.write_all(input).unwrap();
            let mut line = String::new();
            self.stdout.read_line(&mut line).unwrap();
            assert_eq!(line, expected);
            self
        })
    }

    /// Writes, and waits for the command to end of its own accord.
    fn last(mut self, input: &[u8]) -> Ended {
        self.stdin.write_all(input).unwrap();
        promptly(move || Ended::wait(self.child))
    }
}

#[test]
fn a_slow_pipe_gets_each_answer_at_once() {
    let server = server_with_filter("");
    let start = |words| Session::new(spawn(&mut server.cmd(words)));
    start("dedup f")
        .exchange(b"a\n", "a\n")
        .exchange(b"a\nb\nha", "b\n")
        .exchange(b"lf\n", "half\n");
    start("contains f").exchange(b"half\n", "maybe\thalf\n").exchange(b"c\n", "no\tc\n");
    start("contains f").exchange(b"\xFF\xFEa\0\r\0\n\0", "maybe\ta\n");
    start("search --in f").exchange(b"half\n", "maybe\tf\thalf\n").exchange(b"c\n", "no\t\tc\n");
    start("dedup f --csv id")
        .exchange(b"n,id\r\n", "n,id\r\n")
        .exchange(b"1,a\r\n2,d\r\n3,\"e", "2,d\r\n")
        .exchange(b"\"\r\n", "3,\"e\"\r\n");
    start("contains f --json-field id").exchange(b"{\"id\":\"e\"}\n{", "maybe\t{\"id\":\"e\"}\n");
}

#[test]
fn a_server_error_ends_the_command_while_its_input_is_idle() {
    let server = server_with_filter("");
    let session = Session::new(spawn(&mut server.cmd("dedup f"))).exchange(b"a\n", "a\n");
    let search = Session::new(spawn(&mut server.cmd("search --in f")));
    let search = search.exchange(b"a\n", "maybe\tf\ta\n");
    server.run("delete f").ok();
    search.last(b"b\n").exits(1, "1 key looked up before that");
    session.last(b"b\n").exits(1, "1 key added before that");
    Session::new(spawn(&mut server.cmd("dedup typo"))).last(b"").exits(1, "typo");
}

#[test]
fn a_dead_server_is_not_taken_for_a_closed_pipe() {
    let mut server = server_with_filter("");
    let session = Session::new(spawn(&mut server.cmd("dedup f"))).exchange(b"a\n", "a\n");
    server.kill();
    session.last(b"b\n").exits(1, server.addr());
}

#[test]
fn a_refused_import_ends_while_its_input_is_idle() {
    let server = server_with_filter("");
    let mut child = spawn(&mut server.cmd("import g -"));
    let mut stdin = child.stdin.take().unwrap();
    // It may have ended already.
    let _ = stdin.write_all(&vec![b'x'; 3 << 20]);
    promptly(|| Ended::wait(child)).exits(1, "cannot import standard input");
}

#[test]
fn a_closed_pipe_ends_the_command_quietly() {
    let server = server_with_filter("");
    for words in ["contains f", "search --in f", "dedup f", "export f -", "info f", "list"] {
        let mut child = spawn(&mut server.cmd(words));
        drop(child.stdout.take());
        let mut stdin = child.stdin.take().unwrap();
        std::thread::spawn(move || (0_u64..).try_for_each(|key| writeln!(stdin, "{key}")));
        promptly(|| Ended::wait(child)).ok();
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_full_disk_is_an_error() {
    let server = server_with_filter("");
    let full = std::fs::File::options().write(true).open("/dev/full").unwrap();
    let output = server.cmd("contains f a").stdout(full).output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert!(output.stderr.starts_with(b"error: cannot write to standard output"));
}
