//! A Redis on loopback, which replays what RedisBloom 8.8 answered.
//!
//! The recordings are of `BF.RESERVE seen 0.01 100`, after the numbers from 0 were added: 250 of them
//! (two layers), and then 1,000 (four). A scan's lines are a cursor, the next one, and the bytes.

use std::io::{self, BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::thread;

pub const SCAN_OF_250: &str = include_str!("golden/redis/scan-250.txt");
pub const SCAN_OF_1000: &str = include_str!("golden/redis/scan-1000.txt");

/// From `redis-cli DUMP seen`.
pub const DUMP_OF_1000: &[u8] = include_bytes!("golden/redis/dump-1000.bin");

/// The numbers from 1,000 to 19,999 for which `BF.EXISTS` then gave 1.
pub const FALSE_POSITIVES: &str = include_str!("golden/redis/false-positives-1000.txt");

pub enum Reply {
    Send(Vec<u8>),
    SendAndHangUp(Vec<u8>),
}

/// A status or an error.
pub fn line(text: &str) -> Reply {
    Reply::Send(format!("{text}\r\n").into())
}

pub fn string(bytes: &[u8]) -> Vec<u8> {
    [format!("${}\r\n", bytes.len()).as_bytes(), bytes, b"\r\n"].concat()
}

pub fn scan_reply(next_cursor: impl std::fmt::Display, bytes: &[u8]) -> Vec<u8> {
    [format!("*2\r\n:{next_cursor}\r\n").into(), string(bytes)].concat()
}

/// What a Redis with only the filter `seen` says to a command.
pub fn replay(scan: &str, command: &[&str]) -> Reply {
    match command {
        ["INFO", "server"] => Reply::Send(string(b"# Server\r\nredis_version:8.8.0\r\n")),
        ["TYPE", "seen"] => line("+MBbloom--"),
        ["TYPE", _] => line("+none"),
        ["BF.SCANDUMP", "seen", cursor] => {
            let mut rows = scan.lines().map(|row| row.split(' ').collect::<Vec<_>>());
            let row = rows.find(|row| row[0] == *cursor).expect("a cursor that Redis gave");
            let hex = row.get(2).copied().unwrap_or_default();
            let byte = |at| u8::from_str_radix(&hex[at..at + 2], 16).unwrap();
            Reply::Send(scan_reply(
                row[1],
                &(0..hex.len()).step_by(2).map(byte).collect::<Vec<_>>(),
            ))
        }
        // As Redis does, it quotes the arguments.
        _ => line(&format!("-ERR unknown command, with args beginning with: {command:?}")),
    }
}

/// Serves until the tests end, and gives its `HOST:PORT`.
pub fn start(answer: impl Fn(&[&str]) -> Reply + Send + Sync + 'static) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let addr = listener.local_addr().unwrap().to_string();
    let answer = Arc::new(answer);
    thread::spawn(move || {
        for socket in listener.incoming().flatten() {
            let answer = Arc::clone(&answer);
            thread::spawn(move || serve(&socket, &*answer));
        }
    });
    addr
}

pub fn replaying(scan: &'static str) -> String {
    start(move |command| replay(scan, command))
}

fn serve(mut socket: &TcpStream, answer: &impl Fn(&[&str]) -> Reply) -> io::Result<()> {
    // No word that these tests send has a line break, so lengths can be passed over.
    let mut lines = BufReader::new(socket).lines();
    while let Some(count) = lines.next() {
        let count: usize = count?[1..].parse().unwrap();
        let parts = lines.by_ref().take(2 * count).collect::<io::Result<Vec<_>>>()?;
        let words: Vec<_> = parts.iter().skip(1).step_by(2).map(String::as_str).collect();
        match answer(&words) {
            Reply::Send(bytes) => socket.write_all(&bytes)?,
            Reply::SendAndHangUp(bytes) => return socket.write_all(&bytes),
        }
    }
    Ok(())
}
