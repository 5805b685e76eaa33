//! Meeting the helper's processes on loopback. A connection lasts exactly as long as its process, so
//! a test waits for events and never for time.

use std::cell::RefCell;
use std::io::{BufRead, BufReader, ErrorKind, Read, Write};
use std::net::{TcpListener, TcpStream};

use super::outcome::{patience, wait_until};

pub struct Meeting {
    listener: TcpListener,
    pub port: u16,
    arrived: RefCell<Vec<Held>>,
}

pub struct Held {
    name: String,
    #[cfg_attr(windows, expect(dead_code))]
    pub pid: u32,
    stream: TcpStream,
}

impl Meeting {
    pub fn new() -> Meeting {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        Meeting {
            port: listener.local_addr().unwrap().port(),
            listener,
            arrived: RefCell::default(),
        }
    }

    fn admit(&self) {
        while let Ok((stream, _)) = self.listener.accept() {
            stream.set_nonblocking(false).unwrap();
            stream.set_read_timeout(Some(patience())).unwrap();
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

    pub fn wait_for(&self, name: &str) -> Held {
        let position = || {
            self.arrived
                .borrow()
                .iter()
                .position(|held| held.name == name)
        };

        wait_until(&format!("{name} arrives"), || {
            self.admit();
            position().is_some()
        });
        let index = position().unwrap();
        self.arrived.borrow_mut().remove(index)
    }

    pub fn take_all(&self) -> Vec<Held> {
        self.admit();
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
        let waiting = self
            .stream
            .peek(&mut [0])
            .is_err_and(|error| error.kind() == ErrorKind::WouldBlock);
        self.stream.set_nonblocking(false).unwrap();
        waiting
    }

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
