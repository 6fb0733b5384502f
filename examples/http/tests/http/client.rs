//! A server to test, and a client that sends exactly the bytes it is given.

use std::io::{BufRead, BufReader, ErrorKind, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::time::Duration;

use anser::{Server, ServerHandle};
use anser_http::Router;

/// Generous, since the machine may be busy.
pub const PATIENCE: Duration = Duration::from_secs(20);

/// A one-worker server, which stops when it is dropped.
pub struct Site(pub ServerHandle);

impl Site {
    pub fn example() -> Self {
        Self::of(http_server::router())
    }

    pub fn of(router: Router) -> Self {
        Self::with(router, |server| server)
    }

    pub fn with(router: Router, configure: impl FnOnce(Server) -> Server) -> Self {
        let server = Server::bind("127.0.0.1:0").serve(router).workers(1);
        Self(configure(server).start().unwrap())
    }

    pub fn connect(&self) -> Client {
        let stream = TcpStream::connect(self.0.local_addr()).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        stream.set_write_timeout(Some(PATIENCE)).unwrap();
        stream.set_nodelay(true).unwrap();
        Client(BufReader::new(stream))
    }

    /// A new connection on which `text` has been sent.
    pub fn send(&self, text: &str) -> Client {
        let mut client = self.connect();
        client.send(text);
        client
    }

    pub fn get(&self, target: &str) -> Reply {
        self.send(&get(target)).reply()
    }
}

pub fn get(target: &str) -> String {
    format!("GET {target} HTTP/1.1~Host: a~~")
}

pub fn post(target: &str, body: &str) -> String {
    let length = body.len();
    format!("POST {target} HTTP/1.1~Host: a~Content-Length: {length}~~{body}")
}

pub fn chunked(target: &str, body: &str) -> String {
    format!("POST {target} HTTP/1.1~Host: a~Transfer-Encoding: chunked~~{body}")
}

/// Turns each `~` into CRLF.
pub fn wire(text: &str) -> Vec<u8> {
    text.replace('~', "\r\n").into_bytes()
}

/// Long enough that what is sent next most likely arrives apart.
pub fn pause() {
    std::thread::sleep(Duration::from_millis(30));
}

pub struct Client(pub BufReader<TcpStream>);

impl Client {
    pub fn send(&mut self, text: &str) {
        self.send_bytes(&wire(text));
    }

    pub fn send_bytes(&mut self, bytes: &[u8]) {
        self.0.get_ref().write_all(bytes).unwrap();
    }

    pub fn writer(&self) -> TcpStream {
        self.0.get_ref().try_clone().unwrap()
    }

    pub fn half_close(&self) {
        self.0.get_ref().shutdown(Shutdown::Write).unwrap();
    }

    pub fn reset(self) {
        let socket = socket2::SockRef::from(self.0.get_ref());
        socket.set_linger(Some(Duration::ZERO)).unwrap();
    }

    /// Reads a response's head, and none of its body.
    pub fn head(&mut self) -> Reply {
        let line = self.line();
        let status = line.strip_prefix("HTTP/1.1 ").expect(&line);
        Reply { status: status[..3].parse().unwrap(), headers: self.fields(), ..Reply::default() }
    }

    /// Reads a whole response.
    pub fn reply(&mut self) -> Reply {
        let mut reply = self.head();
        if matches!(reply.status, ..200 | 204 | 304) {
            return reply;
        }
        if reply.header("transfer-encoding") == Some("chunked") {
            while let Some(chunk) = self.chunk() {
                reply.body.extend(chunk);
            }
            reply.trailers = self.fields();
        } else if let Some(length) = reply.header("content-length") {
            reply.body = self.bytes(length.parse().unwrap());
        } else {
            reply.body = self.rest();
        }
        reply
    }

    pub fn chunk(&mut self) -> Option<Vec<u8>> {
        let size = usize::from_str_radix(&self.line(), 16).unwrap();
        let chunk = (size > 0).then(|| self.bytes(size))?;
        assert_eq!(self.line(), "");
        Some(chunk)
    }

    pub fn bytes(&mut self, count: usize) -> Vec<u8> {
        let mut bytes = vec![0; count];
        self.0.read_exact(&mut bytes).unwrap();
        bytes
    }

    /// Everything up to a clean close.
    pub fn rest(&mut self) -> Vec<u8> {
        let mut rest = Vec::new();
        self.0.read_to_end(&mut rest).unwrap();
        rest
    }

    /// Reads a response that says it is the last, and checks that it is.
    #[track_caller]
    pub fn last_reply(&mut self) -> Reply {
        let reply = self.reply();
        assert_eq!(reply.header("connection"), Some("close"), "{reply:?}");
        assert_eq!(self.rest(), b"");
        reply
    }

    #[track_caller]
    pub fn assert_still_served(&mut self) {
        self.send(&get("/"));
        assert_eq!(self.reply().ok(), "Hello, World!");
    }

    #[track_caller]
    pub fn assert_reset(&mut self) {
        let error = self.0.read_to_end(&mut Vec::new()).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::ConnectionReset);
    }

    fn line(&mut self) -> String {
        let mut line = String::new();
        self.0.read_line(&mut line).unwrap();
        let text = line.strip_suffix("\r\n");
        text.unwrap_or_else(|| panic!("no line: {line:?}")).to_owned()
    }

    fn fields(&mut self) -> Vec<(String, String)> {
        let lines = std::iter::repeat_with(|| self.line()).take_while(|line| !line.is_empty());
        let split = |line: String| line.split_once(": ").map(|f| (f.0.into(), f.1.into()));
        lines.map(|line| split(line).unwrap()).collect()
    }
}

#[derive(Debug, Default)]
pub struct Reply {
    pub status: u16,
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
    pub trailers: Vec<(String, String)>,
}

impl Reply {
    pub fn header(&self, name: &str) -> Option<&str> {
        let field = self.headers.iter().find(|field| field.0 == name)?;
        Some(&field.1)
    }

    pub fn text(&self) -> &str {
        str::from_utf8(&self.body).unwrap()
    }

    /// The text of a 200.
    #[track_caller]
    pub fn ok(&self) -> &str {
        assert_eq!(self.status, 200, "{}", self.text());
        self.text()
    }
}
