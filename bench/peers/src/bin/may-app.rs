//! The application on may_minihttp, routed by hand. It has neither `async` nor middleware.

use std::io::{self, BufRead};

use bytes::BufMut;
use may_minihttp::{HttpService, Request, Response};
use peers::app::{self, Route};

#[derive(Clone)]
struct App(&'static matchit::Router<Route>);

impl HttpService for App {
    fn call(&mut self, request: Request, response: &mut Response) -> io::Result<()> {
        let found = self.0.at(request.path()).ok();
        match found.map(|found| (request.method(), *found.value, found.params)) {
            Some(("GET", Route::Json, _)) => {
                response.header("Content-Type: application/json");
                return Ok(serde_json::to_writer(response.body_mut().writer(), &app::MESSAGE)?);
            }
            Some(("POST", Route::Upload, _)) => {
                let mut body = request.body();
                while let size @ 1.. = body.fill_buf()?.len() {
                    body.consume(size);
                }
            }
            Some(("GET", Route::Thing, _)) => {}
            Some(("GET", Route::Part, params)) if app::has_part(&params) => {}
            _ => {
                response.status_code(404, "Not Found");
                return Ok(());
            }
        }
        response.header("Content-Type: text/plain").body(peers::BODY);
        Ok(())
    }
}

fn main() -> io::Result<()> {
    peers::serve_on_may(App(app::router()))
}
