//! An nginx process.

use std::net::TcpStream;
use std::process::{Child, Command};

use tempfile::TempDir;

use crate::Server;
use crate::cluster::own_address;
use crate::wait::block_until_true;

/// The settings in one of the page's blocks for nginx, counted from 0.
pub fn documented_block(number: usize) -> &'static str {
    let page = include_str!("../../docs/proxies.md");
    let rest = page.split("```nginx").nth(number + 1).unwrap();
    rest.split_once("```").unwrap().0
}

/// Killed when dropped.
pub struct Nginx {
    /// Where it listens.
    pub addr: String,
    child: Child,
    _files: TempDir,
}

impl Nginx {
    /// In front of `server`, with no other setting.
    pub fn at_its_defaults(server: &Server) -> Self {
        Self::with_location(&format!("location / {{ grpc_pass grpc://{}; }}", server.addr()))
    }

    /// In front of `server`, as docs/proxies.md has it.
    pub fn as_documented(server: &Server) -> Self {
        let block = documented_block(0);
        Self::start(|addr| {
            block.replace("127.0.0.1:50051", server.addr()).replace("127.0.0.1:8080", addr)
        })
    }

    /// With one `location` block.
    pub fn with_location(location: &str) -> Self {
        Self::start(|addr| format!("server {{ listen {addr} http2; {location} }}"))
    }

    /// `server_block` is given the address to listen on.
    pub fn start(server_block: impl FnOnce(&str) -> String) -> Self {
        let addr = own_address();
        let files = TempDir::new().unwrap();
        let temporary_paths = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
            .map(|kind| format!("{kind}_temp_path temporary;"))
            .concat();
        let settings = format!(
            "daemon off; master_process off; pid nginx.pid; error_log errors; events {{}}
             http {{ access_log off; {temporary_paths} {} }}",
            server_block(&addr)
        );
        std::fs::write(files.path().join("nginx.conf"), settings).unwrap();
        let mut command = Command::new("nginx");
        command.arg("-p").arg(files.path()).args(["-c", "nginx.conf", "-e", "errors"]);
        let nginx = Self { child: command.spawn().expect("nginx on PATH"), addr, _files: files };
        // On a thread of its own, since the caller's may be a runtime's.
        let is_listening = || TcpStream::connect(&nginx.addr).is_ok();
        std::thread::scope(|scope| {
            scope.spawn(|| block_until_true("nginx to listen", is_listening));
        });
        nginx
    }
}

impl Drop for Nginx {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
