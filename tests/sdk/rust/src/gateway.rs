//! Calls to the gateway, as the root user.

use crate::Outcome;
use serde_json::Value;
use std::io::{Read, Write};
use std::net::TcpStream;

pub struct Gateway(pub String);

impl Gateway {
    pub fn get(&self, path: &str) -> Outcome<Value> {
        self.call("GET", path, "")
    }

    pub fn post(&self, path: &str, body: Value) -> Outcome<Value> {
        self.call("POST", path, &body.to_string())
    }

    /// HTTP/1.0 keeps the reply in one piece, up to the end of the connection.
    fn call(&self, method: &str, path: &str, body: &str) -> Outcome<Value> {
        let mut socket = TcpStream::connect(&self.0)?;
        let (host, length) = (&self.0, body.len());
        let head = format!("Host: {host}\r\nAuthorization: Basic aWdneTppZ2d5\r\nContent-Length: {length}");
        socket.write_all(format!("{method} {path} HTTP/1.0\r\n{head}\r\n\r\n{body}").as_bytes())?;
        let mut reply = String::new();
        socket.read_to_string(&mut reply)?;
        match reply.split_once("\r\n\r\n") {
            Some((head, json)) if head.starts_with("HTTP/1.0 20") => Ok(serde_json::from_str(json)?),
            _ => Err(format!("{method} {path}: {reply}").into()),
        }
    }
}
