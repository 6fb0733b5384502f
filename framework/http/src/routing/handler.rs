//! Handlers, and the middleware around them.

use std::any::{Any, type_name_of_val};
use std::future::poll_fn;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::sync::Arc;
use std::task::Poll;

use anser::PooledFuture;
use anser::monitor::report_panic;
use http::StatusCode;

use crate::{Error, IntoResponse, Request, Response};

/// A function that answers requests, with the options of its route.
///
/// ```
/// use anser_http::{Handler, Method, Router};
///
/// let upload = Handler::new_async(async |request| request.bytes().await)
///     .body_max(100 << 20)
///     .run_to_completion();
/// let router = Router::new().route(Method::PUT, "/upload", upload);
/// ```
#[derive(Clone)]
pub struct Handler {
    function: Function,
    /// The function's, for the log.
    pub(super) name: &'static str,
    /// Outermost first.
    layers: Vec<Layer>,
    pub(super) body_max: Option<usize>,
}

#[derive(Clone)]
enum Function {
    Plain(Arc<Plain>),
    Async(Arc<dyn AsyncFunction>),
}

pub(crate) type Plain = dyn Fn(&mut Request) -> Response + Send + Sync;

pub(super) type Layer = Arc<dyn AsyncLayer>;

impl Handler {
    /// A plain handler, which answers without waiting. It is the fastest kind.
    pub fn new<R: IntoResponse>(f: impl Fn(&mut Request) -> R + Send + Sync + 'static) -> Self {
        let name = type_name_of_val(&f);
        // Here, where the response's type is known, these checks fold away and nothing is copied.
        let plain = move |request: &mut Request| {
            let answer = catch_unwind(AssertUnwindSafe(|| f(request).into_response()));
            match answer {
                Ok(response) => response.sendable(),
                Err(payload) => panicked(payload),
            }
        };
        Self::from_function(name, Function::Plain(Arc::new(plain)))
    }

    /// An async handler. Its future stays on one core, so it need not be `Send`.
    pub fn new_async<R: IntoResponse>(
        f: impl AsyncFn(&mut Request) -> R + Send + Sync + 'static,
    ) -> Self {
        Self::from_function(type_name_of_val(&f), Function::Async(Arc::new(f)))
    }

    fn from_function(name: &'static str, function: Function) -> Self {
        Self { function, name, layers: Vec::new(), body_max: None }
    }

    /// Runs `middleware` around this handler. The first one added is the outermost.
    #[must_use]
    pub fn layer<R: IntoResponse>(
        mut self,
        middleware: impl AsyncFn(&mut Request, Next<'_>) -> R + Send + Sync + 'static,
    ) -> Self {
        self.layers.push(Arc::new(middleware));
        self
    }

    /// Sets how many bytes a body that is read whole may have on this route.
    #[must_use]
    pub fn body_max(mut self, size: usize) -> Self {
        self.body_max = Some(size);
        self
    }

    /// Lets the handler finish when its client goes or middleware gives up on it.
    ///
    /// It runs as a task of its own, which only the server's stop can end. Middleware
    /// does not see the values that it attaches.
    #[must_use]
    pub fn run_to_completion(mut self) -> Self {
        if let Function::Async(function) = self.function {
            self.function = Function::Async(Arc::new(Detached(function)));
        }
        self
    }

    /// Puts `outer` around the middleware that is already there.
    pub(super) fn wrap(&mut self, outer: &[Layer]) {
        self.layers.splice(..0, outer.iter().cloned());
    }

    /// Answers on the spot, if this is a plain handler with no middleware.
    #[inline]
    pub(super) fn as_plain(&self) -> Option<&Plain> {
        match &self.function {
            Function::Plain(function) if self.layers.is_empty() => Some(&**function),
            _ => None,
        }
    }

    #[inline]
    pub(super) fn chain(&self) -> Next<'_> {
        Next { layers: &self.layers, function: &self.function }
    }
}

/// The rest of the middleware, and then the handler.
#[derive(Clone, Copy)]
pub struct Next<'a> {
    layers: &'a [Layer],
    function: &'a Function,
}

impl Next<'_> {
    /// Gets the response. If what lies further in panics, that is a 500.
    #[inline]
    pub async fn run(self, request: &mut Request) -> Response {
        let mut future = match (self.layers, self.function) {
            ([layer, layers @ ..], _) => layer.call(request, Next { layers, ..self }),
            ([], Function::Async(function)) => function.call(request),
            ([], Function::Plain(function)) => return function(request),
        };
        poll_fn(|cx| {
            let poll = AssertUnwindSafe(|| Pin::new(&mut future).poll(cx));
            catch_unwind(poll).unwrap_or_else(|panic| Poll::Ready(panicked(panic)))
        })
        .await
    }
}

#[cold]
fn panicked(panic: Box<dyn Any + Send>) -> Response {
    report_panic(&*panic);
    failed()
}

fn failed() -> Response {
    Error::from_status(StatusCode::INTERNAL_SERVER_ERROR).into_response()
}

trait AsyncFunction: Send + Sync {
    fn call<'a>(&'a self, request: &'a mut Request) -> PooledFuture<'a, Response>;
}

impl<F, R> AsyncFunction for F
where
    F: AsyncFn(&mut Request) -> R + Send + Sync,
    R: IntoResponse,
{
    fn call<'a>(&'a self, request: &'a mut Request) -> PooledFuture<'a, Response> {
        PooledFuture::new(async move { self(request).await.into_response() })
    }
}

/// Runs a handler in a task that outlives whoever waits for it.
struct Detached(Arc<dyn AsyncFunction>);

impl AsyncFunction for Detached {
    fn call<'a>(&'a self, request: &'a mut Request) -> PooledFuture<'a, Response> {
        let (function, mut request) = (Arc::clone(&self.0), request.split_off());
        let run = async move { function.call(&mut request).await };
        let task = anser::task::spawn(tracing::Instrument::in_current_span(run));
        PooledFuture::new(async move { task.await.unwrap_or_else(|_| failed()) })
    }
}

pub(super) trait AsyncLayer: Send + Sync {
    fn call<'a>(&'a self, request: &'a mut Request, next: Next<'a>) -> PooledFuture<'a, Response>;
}

impl<F, R> AsyncLayer for F
where
    F: AsyncFn(&mut Request, Next<'_>) -> R + Send + Sync,
    R: IntoResponse,
{
    fn call<'a>(&'a self, request: &'a mut Request, next: Next<'a>) -> PooledFuture<'a, Response> {
        PooledFuture::new(async move { self(request, next).await.into_response() })
    }
}
