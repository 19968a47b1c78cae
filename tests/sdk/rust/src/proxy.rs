//! A TCP proxy that keeps every exchange between the SDK and the server, and can break their connections.

use serde_json::{Value, json};
use std::io::{self, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread;

const HEADER: usize = 256;

/// What selects a command: a read's code or a write's operation.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Op {
    Read(u32),
    Write(u8),
}

#[derive(Clone)]
pub struct Exchange {
    pub request: Vec<u8>,
    pub reply: Vec<u8>,
    connection: usize,
}

impl Exchange {
    fn op(&self) -> Op {
        match self.request[176] {
            2 => Op::Read(word(&self.request, 196)),
            operation => Op::Write(operation),
        }
    }

    pub fn number(&self) -> &[u8] {
        &self.request[168..176]
    }

    pub fn reply_body(&self) -> &[u8] {
        &self.reply[HEADER..]
    }
}

#[derive(Default)]
struct State {
    exchanges: Vec<Exchange>,
    lose_reply_to: Option<Op>,
    lines: Vec<String>,
}

#[derive(Clone)]
pub struct Proxy {
    pub address: SocketAddr,
    state: Arc<Mutex<State>>,
}

impl Proxy {
    pub fn start(server: String) -> io::Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0")?;
        let proxy = Self { address: listener.local_addr()?, state: Arc::default() };
        let shared = proxy.clone();
        thread::spawn(move || -> io::Result<()> {
            for (connection, client) in listener.incoming().enumerate() {
                let (client, server) = (client?, TcpStream::connect(&server)?);
                let (up, from, to) = (shared.clone(), client.try_clone()?, server.try_clone()?);
                thread::spawn(move || up.requests(connection, from, to));
                let down = shared.clone();
                thread::spawn(move || down.replies(connection, server, client));
            }
            Ok(())
        });
        Ok(proxy)
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("no proxy thread has panicked")
    }

    fn requests(&self, connection: usize, mut client: TcpStream, mut server: TcpStream) -> io::Result<()> {
        while let Ok(request) = read_frame(&mut client) {
            self.state().exchanges.push(Exchange { request: request.clone(), reply: Vec::new(), connection });
            server.write_all(&request)?;
        }
        server.shutdown(Shutdown::Both)
    }

    fn replies(&self, connection: usize, mut server: TcpStream, mut client: TcpStream) -> io::Result<()> {
        while let Ok(mut reply) = read_frame(&mut server) {
            let mut state = self.state();
            let asked = state
                .exchanges
                .iter_mut()
                .find(|e| e.connection == connection && e.reply.is_empty() && e.number() == &reply[200..208]);
            if let Some(exchange) = asked {
                let op = exchange.op();
                if op == Op::Read(12) && reply.len() > HEADER {
                    // The SDK dials the port that the node list names, so that has to be the proxy's.
                    let port = reply.len() - 10;
                    reply[port..port + 2].copy_from_slice(&self.address.port().to_le_bytes());
                }
                exchange.reply.clone_from(&reply);
                if state.lose_reply_to.take_if(|lost| *lost == op).is_some() {
                    break;
                }
            }
            client.write_all(&reply)?;
        }
        client.shutdown(Shutdown::Both)
    }

    /// Closes the connection in place of passing on the next reply to `op`.
    pub fn lose_reply_to(&self, op: Op) {
        self.state().lose_reply_to = Some(op);
    }

    pub fn all(&self, op: Op) -> Vec<Exchange> {
        self.state().exchanges.iter().filter(|e| e.op() == op).cloned().collect()
    }

    pub fn last(&self, op: Op) -> Exchange {
        self.all(op).pop().unwrap_or_else(|| panic!("the SDK has not sent {op:?}"))
    }

    /// Keeps the latest exchange of `op`, with the values that the SDK took its reply to mean.
    pub fn record(&self, step: &str, op: Op, means: Value) {
        // The SDK may have one of its own in flight, such as a heartbeat. Only a cancel is never answered.
        let answered = self.all(op).into_iter().rfind(|e| !e.reply.is_empty());
        let exchange = answered.unwrap_or_else(|| self.last(op));
        let hex = |bytes: &[u8]| bytes.iter().map(|b| format!("{b:02x}")).collect::<String>();
        let line =
            json!({"step": step, "request": hex(&exchange.request), "reply": hex(&exchange.reply), "means": means});
        println!("ok {step}");
        self.state().lines.push(format!("{line}\n"));
    }

    pub fn recording(&self) -> String {
        self.state().lines.concat()
    }
}

fn word(frame: &[u8], at: usize) -> u32 {
    u32::from_le_bytes([frame[at], frame[at + 1], frame[at + 2], frame[at + 3]])
}

fn read_frame(from: &mut TcpStream) -> io::Result<Vec<u8>> {
    let mut frame = vec![0; HEADER];
    from.read_exact(&mut frame)?;
    frame.resize(word(&frame, 48) as usize, 0);
    from.read_exact(&mut frame[HEADER..])?;
    Ok(frame)
}
