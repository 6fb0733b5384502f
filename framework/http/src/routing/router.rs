//! The router as its user builds it.

use std::sync::Arc;

use http::Method;

use super::handler::Layer;
use crate::{Handler, IntoResponse, Limits, Next, Request};

/// Routes, middleware and limits: an HTTP service for [`Server::serve`](anser::Server::serve).
///
/// In a pattern, `{name}` matches one segment and a final `{*name}` matches the
/// rest. A `GET` route also answers `HEAD`. A path with no route is a 404, and a
/// method with none is a 405 that lists the others. Patterns that conflict stop
/// the server from starting.
#[derive(Clone, Default)]
pub struct Router {
    pub(super) routes: Vec<Route>,
    pub(super) nested: Vec<(String, Router)>,
    pub(super) layers: Vec<Layer>,
    pub(super) fallback: Option<Handler>,
    pub(crate) limits: Option<Limits>,
}

#[derive(Clone)]
pub(super) struct Route {
    /// `None` for any method.
    pub(super) method: Option<Method>,
    pub(super) pattern: String,
    pub(super) handler: Handler,
}

macro_rules! shorthands {
    ($($plain:ident, $waiting:ident: $what:literal, $method:expr;)*) => {$(
        #[doc = concat!("Answers ", $what, " with a plain handler.")]
        #[must_use]
        pub fn $plain<R: IntoResponse>(
            self,
            pattern: &str,
            handler: impl Fn(&mut Request) -> R + Send + Sync + 'static,
        ) -> Self {
            self.route($method, pattern, Handler::new(handler))
        }

        #[doc = concat!("Answers ", $what, " with an async handler.")]
        #[must_use]
        pub fn $waiting<R: IntoResponse>(
            self,
            pattern: &str,
            handler: impl AsyncFn(&mut Request) -> R + Send + Sync + 'static,
        ) -> Self {
            self.route($method, pattern, Handler::new_async(handler))
        }
    )*};
}

impl Router {
    /// A router with no routes.
    pub fn new() -> Self {
        Self::default()
    }

    shorthands! {
        get, get_async: "`GET` and `HEAD`", Method::GET;
        post, post_async: "`POST`", Method::POST;
        put, put_async: "`PUT`", Method::PUT;
        patch, patch_async: "`PATCH`", Method::PATCH;
        delete, delete_async: "`DELETE`", Method::DELETE;
        any, any_async: "every method that has no route of its own", None;
    }

    /// Answers `method` with a handler that may have options. `None` stands for any method.
    #[must_use]
    pub fn route(
        mut self,
        method: impl Into<Option<Method>>,
        pattern: &str,
        handler: Handler,
    ) -> Self {
        self.routes.push(Route { method: method.into(), pattern: pattern.to_owned(), handler });
        self
    }

    /// Serves `router` under `prefix`, inside this router's middleware.
    ///
    /// Its `/` answers the prefix with and without a final slash. The prefix
    /// may hold parameters, and `/` merges the two routers.
    #[must_use]
    pub fn nest(mut self, prefix: &str, router: Self) -> Self {
        let prefix = prefix.trim_end_matches('/').to_owned();
        self.nested.push((prefix, router));
        self
    }

    /// Answers paths that no route matches, in place of the 404.
    #[must_use]
    pub fn fallback(mut self, handler: Handler) -> Self {
        self.fallback = Some(handler);
        self
    }

    /// Runs `middleware` around all that this router answers, 404 and 405 included.
    ///
    /// It applies to routes added before and after. The first one added is the outermost.
    ///
    /// ```
    /// use anser_http::{Router, StatusCode};
    ///
    /// let router = Router::new().layer(async |request, next| {
    ///     if request.header("authorization").is_none() {
    ///         return Err(StatusCode::UNAUTHORIZED);
    ///     }
    ///     Ok(next.run(request).await.with_header("cache-control", "private"))
    /// });
    /// ```
    #[must_use]
    pub fn layer<R: IntoResponse>(
        mut self,
        middleware: impl AsyncFn(&mut Request, Next<'_>) -> R + Send + Sync + 'static,
    ) -> Self {
        self.layers.push(Arc::new(middleware));
        self
    }

    /// Adjusts the limits. On a nested router, only the body's size can differ.
    ///
    /// ```
    /// let router = anser_http::Router::new().limits(|limits| limits.body_max = 16 << 20);
    /// ```
    #[must_use]
    pub fn limits(mut self, adjust: impl FnOnce(&mut Limits)) -> Self {
        adjust(self.limits.get_or_insert_default());
        self
    }
}
