//! The helper's processes connect to the test on loopback. A connection lasts exactly as long as
//! its process, so a test waits for events and never for time.

use std::cell::RefCell;
use std::io::{BufRead, BufReader, ErrorKind, Read, Write};
use std::net::{TcpListener, TcpStream};

use super::outcome::{patience, wait_until};

/// Accepts the connections of one project's helper processes.
pub struct Listener {
    socket: TcpListener,
    pub port: u16,
    arrived: RefCell<Vec<Held>>,
}

/// A helper process that waits for the test to release it.
pub struct Held {
    name: String,
    #[cfg_attr(windows, expect(dead_code))]
    pub pid: u32,
    stream: TcpStream,
}

impl Listener {
    pub fn new() -> Listener {
        let socket = TcpListener::bind("127.0.0.1:0").unwrap();
        socket.set_nonblocking(true).unwrap();

        Listener {
            port: socket.local_addr().unwrap().port(),
            socket,
            arrived: RefCell::default(),
        }
    }

    fn accept_all(&self) {
        while let Ok((stream, _)) = self.socket.accept() {
            stream.set_nonblocking(false).unwrap();
            stream.set_read_timeout(Some(patience())).unwrap();

            // A process that is killed at once may never send its name and id.
            let mut line = String::new();
            let _ = BufReader::new(&stream).read_line(&mut line);
            if let Some((name, pid)) = line.trim().split_once(' ') {
                self.arrived.borrow_mut().push(Held {
                    name: name.to_owned(),
                    pid: pid.parse().unwrap(),
                    stream,
                });
            }
        }
    }

    /// Waits for a process to connect under this name.
    pub fn wait_for(&self, name: &str) -> Held {
        wait_until(&format!("{name} arrives"), || {
            self.accept_all();
            self.position(name).is_some()
        });

        let index = self.position(name).unwrap();
        self.arrived.borrow_mut().remove(index)
    }

    fn position(&self, name: &str) -> Option<usize> {
        self.arrived
            .borrow()
            .iter()
            .position(|held| held.name == name)
    }

    pub fn take_all(&self) -> Vec<Held> {
        self.accept_all();
        self.arrived.take()
    }
}

impl Held {
    /// Lets the process go on.
    pub fn release(mut self) {
        self.stream.write_all(b"\n").unwrap();
    }

    pub fn is_alive(&self) -> bool {
        self.stream.set_nonblocking(true).unwrap();
        let peeked = self.stream.peek(&mut [0]);
        self.stream.set_nonblocking(false).unwrap();

        peeked.is_err_and(|error| error.kind() == ErrorKind::WouldBlock)
    }

    /// Waits for the process to end without being released.
    #[track_caller]
    pub fn assert_ends(mut self) {
        let result = self.stream.read(&mut [0]).map_err(|error| error.kind());
        assert!(
            matches!(
                result,
                Ok(0) | Err(ErrorKind::ConnectionReset | ErrorKind::ConnectionAborted)
            ),
            "{} lives on",
            self.name
        );
    }
}
