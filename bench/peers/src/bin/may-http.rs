//! HTTP/1.1 on may_minihttp.

use std::io;

use may_minihttp::{HttpService, Request, Response};

#[derive(Clone)]
struct Hello;

impl HttpService for Hello {
    fn call(&mut self, request: Request, response: &mut Response) -> io::Result<()> {
        if request.path() == "/" || request.path().starts_with("/?") {
            response.header("Content-Type: text/plain").body(peers::BODY);
        } else {
            response.status_code(404, "Not Found");
        }
        Ok(())
    }
}

fn main() -> io::Result<()> {
    peers::serve_on_may(Hello)
}
